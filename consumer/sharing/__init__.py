"""Checkpoints in a shared location, for replicas on other machines."""
