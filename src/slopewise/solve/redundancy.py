"""How a column that adds nothing to a model is reported."""

#: Among the columns that a redundant one repeats, this stands for the eliminated levels.
LEVELS = -2
