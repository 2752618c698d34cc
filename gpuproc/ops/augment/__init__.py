"""Random steps, for training. They have no command."""
