"""Summaries and tables of models, for a terminal, a notebook or a paper."""
