"""Bad pictures, duplicates and leaks in a data set."""
