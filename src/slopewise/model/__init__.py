"""The fitted `Model`: its predictions, its summary and its file."""
