"""Bytes to pixels and back. A file is recognised by its content, and written as its extension says."""

from gpuproc.codecs.registry import READABLE_EXTENSIONS, check_holds, decode, format_for, read_header

__all__ = ["READABLE_EXTENSIONS", "check_holds", "decode", "format_for", "read_header"]
