"""compare: how far images differ from their references."""
