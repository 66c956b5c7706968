"""The shape of the cost, and one step down it by hand."""

import slopewise as sw

x = y = [1, 2, 3]
cost = sw.Cost(x, y, intercept=False)
slope, _ = cost.gradient(0.0)
estimate, _ = cost.numerical_gradient(0.0)
print(
    f"At w = 0 the cost is {cost(0.0):.6f} and its slope {slope:.6f} ({estimate:.6f} by "
    "differences)."
)
update = cost.step(0.0, lr=0.15)
stepped = update.coef
print(update)

model = sw.fit(x, y, intercept=False, solver=sw.Descent(lr=0.15, epochs=5))
sw.plot.cost(model, x, y, span=(-5, 7)).figure.savefig("cost-curve.png")
