"""Disparities as colours."""
