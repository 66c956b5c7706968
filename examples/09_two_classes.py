"""Logistic regression, and why a straight line is a poor classifier."""

from matplotlib import pyplot

import slopewise as sw

X = [[1, 2], [2, 3], [3, 1], [4, 3], [5, 3], [6, 2]]
y = [0, 0, 0, 1, 1, 1]
model = sw.fit(X, y, solver=sw.Descent(lr=0.01, epochs=10_000))
print(f"w {model.coef}, b {model.intercept:.8f}, cost {model.cost:.8f}, classes {model.predict(X)}")
exact = sw.fit(X, y)
print(exact.notes[0])

# One far point, on the right side of the boundary, tilts the line so that it crosses 0.5 too late.
x, passed = [1, 2, 3, 4, 5, 6, 30], [*y, 1]
line, curve = sw.fit(x, passed, loss="squared"), sw.fit(x, passed)
figure, axes = pyplot.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
sw.plot.regions(model, X, y, ax=axes[0])
for fitted, ax, title in ((line, axes[1], "A straight line"), (curve, axes[2], "A logistic curve")):
    sw.plot.fit(fitted, x, passed, ax=ax).set_title(title, loc="left")
    ax.axhline(0.5, color="grey", linestyle=":")
figure.savefig("two-classes.png")
