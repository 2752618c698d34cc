"""A Gaussian blur of a random width."""
