"""From typed columns to blocks.

`load` reads a table's columns in their roles, `target` and `learn` decide how they become numbers,
and `blocks` applies that `Encoding`. `prepare` runs these for a fit, and `matching` for new data.
"""
