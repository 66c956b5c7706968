"""What is asked of a fitted model: scores, effects, explanations, intervals and diagnostics."""
