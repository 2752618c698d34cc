"""Images turned by any angle, or mirrored."""
