"""Finding the copies among fingerprints: describe each, search all pairs, verify the best, and group."""
