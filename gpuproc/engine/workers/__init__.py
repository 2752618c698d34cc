"""The worker processes: starting them, the messages and memory that they share, and their work."""
