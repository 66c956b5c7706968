"""The exact solvers. They see the data only as sums over blocks of rows.

`exact` poses a `Problem` on a `Design` and picks a method, which yields steps to `loop.minimise`.
"""
