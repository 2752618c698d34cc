"""A window of each image."""
