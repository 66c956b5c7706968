"""Choosing a penalty's strength by cross-validation."""
