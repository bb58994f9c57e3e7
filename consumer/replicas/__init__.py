"""Replicas: uploading checkpoints to a shared location, following it, and serving."""
