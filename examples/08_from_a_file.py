"""A CSV file without a header, target last. On the command line: slopewise fit FILE"""

from pathlib import Path

import slopewise as sw

model = sw.fit(Path(__file__).parent / "data/scores.csv")
print(model.summary())
print(model.predict([[80, 75, 90]]))
