"""The smooth losses, by Newton's method, with or without a ridge."""
