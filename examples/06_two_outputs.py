"""One input, two outputs and the absolute loss."""

import numpy as np

import slopewise as sw

rng = np.random.default_rng(0)
x = rng.uniform(-10, 10, 4000)
Y = np.column_stack([4 * x + 5, 7 * x + 3]) + rng.normal(size=(4000, 2))
model = sw.fit(x, Y, loss="absolute", solver=sw.Descent(lr=0.01, epochs=2000))
print(f"slopes {model.coef.ravel()}, intercepts {model.intercept}, cost {model.cost:.4f}")

sw.plot.fit(model, x, Y).figure.savefig("two-outputs.png")
