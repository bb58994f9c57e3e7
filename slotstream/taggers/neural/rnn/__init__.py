"""The `rnn` tagger: a BiLSTM on the features of a frozen encoder."""
