"""The kinds of term, and the level coder: how columns become features."""
