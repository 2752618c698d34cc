"""Making kernels and banks."""
