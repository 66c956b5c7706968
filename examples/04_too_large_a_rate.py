"""A learning rate that is too large, and two that work."""

import slopewise as sw

x, y = [1, 2, 3], [2, 2.5, 3.5]
models = {}
for lr in (0.5, 0.05, 0.1):
    try:
        models[lr] = model = sw.fit(x, y, solver=sw.Descent(lr=lr, init=(2, 1)))
        print(f"lr {lr}: w {model.coef[0]:.8f}, b {model.intercept:.8f}")
    except sw.DivergenceError as error:
        print(error)

just_stable = sw.fit(x, y, solver=sw.Descent(lr=0.17, init=(2, 1)))
sw.plot.cost(just_stable, x, y).figure.savefig("zigzag.png")
