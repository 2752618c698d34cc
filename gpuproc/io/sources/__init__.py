"""Reading the bytes of a file, or of a file inside an archive."""
