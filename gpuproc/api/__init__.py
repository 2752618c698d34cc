"""The functions behind the public names of `gpuproc`."""
