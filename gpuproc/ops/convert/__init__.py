"""Another file type, channels, element type or disparity encoding."""
