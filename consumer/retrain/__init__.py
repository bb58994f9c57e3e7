"""A full retrain: the job, and running it in this process, in a subprocess or on Ray."""
