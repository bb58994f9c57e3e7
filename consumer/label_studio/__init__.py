"""Label Studio's ML backend: guesses go out to it, and its annotations come back as events."""
