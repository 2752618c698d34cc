"""Images at another size."""
