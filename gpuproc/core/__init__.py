"""What every other package uses: errors, limits, an image's shape and the declaration of options."""
