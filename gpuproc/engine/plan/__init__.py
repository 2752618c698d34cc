"""All that is settled before pixels are read: the chain, the samples, and each sample's route."""
