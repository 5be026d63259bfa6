"""The ops of `torch.export` programs: ATen's, and Python's own on symbolic numbers."""
