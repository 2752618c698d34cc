"""Records of how outputs were made, and the checks that let a run go on from where another stopped."""
