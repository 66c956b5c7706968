"""The exact solvers. They see the data only as sums over blocks of rows.

`exact` poses a `Problem` on a `Design`, and hands it to the folder that suits its loss and penalty.
"""
