"""One neuron, updated after every row, on the diabetes table."""

from pathlib import Path

import slopewise as sw

table = Path(__file__).parent / "data/diabetes.csv"
descent = sw.Descent(lr=0.5, epochs=100, batch_size=1, shuffle=False, init=(1, 1))
model = sw.fit(table, features=["bmi"], solver=descent)
(prediction,) = model.predict({"bmi": [0.18]})
print(f"w {model.coef[0]:.6f}, b {model.intercept:.6f}; at 0.18 it predicts {prediction:.6f}")
print(model.notes[0])

ax = sw.plot.fit(model, table)
ax.plot(0.18, prediction, "k^", markersize=9)
ax.figure.savefig("neuron.png")
