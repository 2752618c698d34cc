"""Finding the inputs: folders, globs, lists and archives."""
