"""The batch engine: from paths to written files, with every failure a value."""
