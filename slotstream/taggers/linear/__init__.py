"""The `linear` tagger: a CRF on hashed features."""
