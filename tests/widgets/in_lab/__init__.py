"""Tests that share one JupyterLab and one browser."""
