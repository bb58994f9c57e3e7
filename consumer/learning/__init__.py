"""The learner, the model that it keeps up to date, and the publisher."""
