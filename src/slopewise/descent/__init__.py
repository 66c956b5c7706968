"""Textbook gradient descent."""
