"""Element types, borders, alpha, and the ways in which kernels cover an image."""
