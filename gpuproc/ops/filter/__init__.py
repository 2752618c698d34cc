"""Correlation with a kernel or a bank."""
