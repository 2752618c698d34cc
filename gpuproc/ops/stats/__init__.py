"""The mean, standard deviation and histogram of each channel, and of a whole data set."""
