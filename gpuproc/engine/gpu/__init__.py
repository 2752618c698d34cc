"""The threads that own the GPU. They work on whole batches, never on one file."""
