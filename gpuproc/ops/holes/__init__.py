"""Pixels with no value, and the disparity encodings that mark them."""
