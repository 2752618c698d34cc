"""Finding inputs, naming outputs, and writing them whole."""
