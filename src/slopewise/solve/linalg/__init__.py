"""Linear algebra on arrays. Nothing here reads the rows, or knows of a loss."""
