"""Dataset readers, and replay into a topic or a followed file."""
