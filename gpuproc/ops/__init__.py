"""The operations: one module each, with its CPU form, and its CUDA form beside it."""
