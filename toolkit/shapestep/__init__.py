"""A debugger for the shapes of neural-network graphs."""
