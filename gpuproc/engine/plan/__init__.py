"""All that is settled before pixels are read."""
