"""Making new nodes in the dialect of the model."""
