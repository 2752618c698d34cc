"""Naming outputs, writing them whole, and recording how they were made."""
