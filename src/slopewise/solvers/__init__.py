"""The solvers. They see the data only as sums over blocks of rows."""
