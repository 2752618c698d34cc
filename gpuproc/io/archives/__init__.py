"""Listing the files of a tar or a zip."""
