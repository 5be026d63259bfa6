"""Archives from `torch.export.save`, read without torch and without unpickling anything."""
