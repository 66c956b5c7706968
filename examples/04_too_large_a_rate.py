"""A learning rate that is too large, and two that work."""

from matplotlib import pyplot

import slopewise as sw

x, y = [1, 2, 3], [2, 2.5, 3.5]
models = {}
for lr in (0.5, 0.05, 0.1):
    try:
        models[lr] = model = sw.fit(x, y, solver=sw.Descent(lr=lr, init=(2, 1)))
        print(f"lr {lr}: w {model.coef[0]:.8f}, b {model.intercept:.8f}")
    except sw.DivergenceError as error:
        print(error)

runs = {}
for lr in (0.01, 0.17, 0.19):
    try:
        runs[f"lr {lr}"] = sw.fit(x, y, solver=sw.Descent(lr=lr, epochs=60, init=(2, 1)))
    except sw.DivergenceError as error:
        runs[f"lr {lr}"] = error.model  # the run so far
figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 4), layout="constrained")
sw.plot.cost(runs, x, y, span=((-1.9, 3.6), (-0.1, 1.9)), ax=left)
sw.plot.history(runs, ax=right)
figure.savefig("zigzag.png")
