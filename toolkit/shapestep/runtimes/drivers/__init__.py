"""How each runtime is called. A driver imports nothing of ours: it runs in the child process, and its source
is the body of a report's `repro.py`.

`load(path, stage, **options)` returns a function from inputs by name to the outputs in the file's order.
It calls `stage` with "import" or "compile" as it begins each, so that a failure can be placed.
"""
