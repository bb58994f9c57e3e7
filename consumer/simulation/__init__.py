"""Run the daemon's own learner over a dataset, to see what each policy would cost and lose."""
