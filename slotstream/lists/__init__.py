"""Slots' lists, synonyms and patterns, as a version serves them.

`segment` is a file of entries, and `catalogue` the segments that a checkpoint names. `index` joins those in
memory, `matching` and `patterns` find entries in texts, and `listing` turns that into a tagger's answers.
"""
