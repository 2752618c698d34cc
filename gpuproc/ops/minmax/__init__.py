"""The least and greatest value of each channel."""
