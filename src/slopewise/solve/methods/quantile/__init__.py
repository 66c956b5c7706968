"""The absolute and quantile losses."""
