"""Epochs, sampling, and the buffer of decoded images that `batches` serves."""
