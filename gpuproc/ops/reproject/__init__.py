"""Disparities to points."""
