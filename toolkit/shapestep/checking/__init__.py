"""Checking many models, stage by stage, against a baseline."""
