"""Pretrained encoders: fetching one, splitting words for it, and running it."""
