"""The daemon: sources, the loop, the store, the retrain subprocess and metrics."""
