"""The `transformer` tagger: an encoder that is fine-tuned."""
