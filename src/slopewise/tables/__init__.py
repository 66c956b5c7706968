"""From files, frames and arrays to blocks.

A `Table` yields raw `Part`s. `cells` decides what their text means, `target` and `learn` decide how
columns become numbers, and `encoding` turns parts into blocks. `prepare` runs these in order.
"""
