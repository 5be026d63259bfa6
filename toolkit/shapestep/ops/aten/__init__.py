"""What is ATen's alone: named arguments, type promotion, assertions and memory layout.

Its other ops are filed with their families, in the modules whose names end in `_aten`.
"""
