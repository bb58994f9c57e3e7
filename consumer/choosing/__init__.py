"""Say which texts are worth labelling, and which labels are worth a second look. It changes nothing."""
