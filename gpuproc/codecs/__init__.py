"""Decode and encode image files.

A file is recognised by its content, and written in the format that its extension names.
"""

from gpuproc.codecs.registry import READABLE_EXTENSIONS, check_holds, decode, format_for, read_header

__all__ = ["READABLE_EXTENSIONS", "check_holds", "decode", "format_for", "read_header"]
