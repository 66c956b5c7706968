"""From files, frames and arrays to blocks.

A `Table` yields raw `Part`s. `settle` decides what their text means, `target` and `learn` decide
how columns become numbers, and `blocks` applies that `Encoding`. `prepare` runs these in order for
a fit, and `matching` for new data.
"""
