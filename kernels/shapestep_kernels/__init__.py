"""Vectorized NumPy kernels: functions on arrays that know no graph and no format."""
