"""Erasing a random box."""
