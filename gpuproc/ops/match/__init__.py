"""match: the disparities of a rectified pair, by semi-global matching on a census cost."""
