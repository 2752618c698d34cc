"""Operations on colours, of which each image of a batch may get its own."""
