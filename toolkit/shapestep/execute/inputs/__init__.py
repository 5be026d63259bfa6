"""The inputs of a run: given by the caller, read from files, or generated."""
