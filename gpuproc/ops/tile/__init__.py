"""Cut images into tiles of one size."""
