"""The only code that says whether two results are the same: trial sizes, tolerances and differences."""
