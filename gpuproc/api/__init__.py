"""What users call from Python: run, load, batches and summarize."""
