"""Fit a line to three points by gradient descent, and watch it settle."""

import slopewise as sw

x = y = [1, 2, 3]
model = sw.fit(x, y, solver=sw.Descent(lr=0.01, epochs=1000, log_every=100))
print(model.summary())

sw.plot.animate(model, x, y, "line.gif")
