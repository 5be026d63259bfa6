"""The only code that says whether two results are the same, and where they stop being so.

- What is run: a `case` is a model with its inputs, at one of the sizes from `trials`.
- What counts as the same: `difference` for two arrays, and `tolerance` for two tensors of a model.
- What it is held against: a second model (`pairing`), or a runtime (`peer`).
- What goes wrong: a `criterion` observes a `finding`. The criteria are `against_model`, `against_runtime`
  and `own_failures`. To locate a failure they use `cutting` and `shrinking`.
- What users get: `comparison`.
"""
