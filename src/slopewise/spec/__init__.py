"""What the user asked for: formulas, expressions and the roles of columns."""
