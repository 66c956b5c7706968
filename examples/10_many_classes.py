"""Three species of penguin from two measurements."""

from pathlib import Path

from matplotlib import pyplot

import slopewise as sw

table = Path(__file__).parent / "data/penguins.csv"
model = sw.fit(table, target="species", features=["bill_length_mm", "bill_depth_mm"])
chances = model.predict_proba({"bill_length_mm": [44], "bill_depth_mm": [17]})
print(dict(zip(model.classes, chances[0].round(3).tolist(), strict=True)))
print(f"accuracy {model.metrics['accuracy']:.3f}")

figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
sw.plot.regions(model, table, ax=left)
sw.plot.confusion(model, ax=right)
figure.savefig("many-classes.png")
