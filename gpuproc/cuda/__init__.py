"""The kernel core: the device, kernel loading, device images, pinned memory and lanes."""
