"""Reservoirs and decision rules. Pure: NumPy only, no I/O, no clock, and no knowledge of any model."""
