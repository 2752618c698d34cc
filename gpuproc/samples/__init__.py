"""Samples and their members: what kind of values each holds, how they are paired, and how they move."""
