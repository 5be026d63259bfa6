"""Finding a failure, and shrinking it to a few nodes and small sizes."""
