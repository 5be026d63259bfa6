"""The only code that says whether two results are the same, and where they stop being so.

- What is run: a `case` is a model with its inputs. `trials` varies it, at the sizes that `sizing` takes from
  the formulas' `boundaries` within a `workload`, and records its `coverage`.
- What counts as the same: `difference` for two arrays, `tolerance` for two tensors of a model, and
  `latitude` for what an op leaves open.
- What it is held against: a second model (`ports`, `pairing`), or a runtime (`peer`).
- What goes wrong: a `criterion` observes a `finding`. The criteria are `against_model`, `against_runtime`
  and `own_failures`.
- Where: `locate_in_pair`, `locate_on_peer` and `breakdown`, with `subgraphs`, `cutting` and `shrinking`.
- What users get: `comparison`.
"""
