"""The smooth losses with an L1 penalty."""
