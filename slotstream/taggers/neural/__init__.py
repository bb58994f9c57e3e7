"""The training loop that the `rnn` and `transformer` taggers share, with their networks under it."""
