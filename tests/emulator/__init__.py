"""A GPU made of the CPU: the very same .cu files, built by g++, behind the interface of `Gpu`."""
