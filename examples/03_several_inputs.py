"""Three test scores predict a fourth. The cost falls fast, and then all but stops."""

import numpy as np

import slopewise as sw

X = np.array([[73, 80, 75], [93, 88, 93], [89, 91, 90], [96, 98, 100], [73, 66, 70]])
y = [152, 185, 180, 196, 142]
model = sw.fit(X, y, solver=sw.Descent(lr=1e-5, epochs=1000))

history = model.history
for epoch in range(1, 21):
    predictions = X @ history.coef[epoch] + history.intercept[epoch]
    print(f"epoch {epoch:2}  cost {history.cost[epoch]:10.4f}  predictions {predictions.round(2)}")
print(model.notes[0])

sw.plot.history(model).figure.savefig("history.png")
