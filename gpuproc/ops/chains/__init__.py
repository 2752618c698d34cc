"""Steps in sequence: checking a chain by kinds, and binding it to a sample's headers."""
