"""Giving orders to the workers, and putting their results in order."""
