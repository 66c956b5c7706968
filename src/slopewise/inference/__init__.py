"""Standard errors, tests and the statistics of a fit."""
