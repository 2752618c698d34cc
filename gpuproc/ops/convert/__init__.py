"""Another file type or disparity encoding."""
