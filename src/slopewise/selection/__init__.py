"""Choosing by cross-validation: the strength of a penalty, and automatic terms."""
