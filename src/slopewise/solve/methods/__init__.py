"""The methods that take a problem to its optimum, by yielding steps to `loop.minimise`."""
