"""What every room uses: errors, limits, an image's shape and the declaration of options."""
