"""Fits that have no finite optimum, because some columns predict some rows perfectly.

The cost then falls for ever along the directions of recession (Geyer, 2009). A separation ridge
keeps the columns that take part in them finite, so weakly that the other rows are fitted as in the
limit.
"""
