"""What every op is built on: `Op`, the shape and run contexts, facts and the registry."""
