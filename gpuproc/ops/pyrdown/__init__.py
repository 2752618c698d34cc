"""Levels of a Gaussian pyramid."""
