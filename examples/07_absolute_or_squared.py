"""Does the squared loss need fewer rows, and fewer epochs, than the absolute loss?"""

import numpy as np

import slopewise as sw

rng = np.random.default_rng(0)
TRUE = np.array([[5, 4], [3, 7]])
LOSSES = ("squared", "absolute")


def draw(rows, outliers=0.0):
    x = rng.uniform(-10, 10, rows)
    noise = rng.normal(size=(rows, 2)) * np.where(rng.random((rows, 2)) < outliers, 20, 1)
    return x, TRUE[:, 0] + x[:, None] * TRUE[:, 1] + noise


def error(intercept, coef):
    """The mean squared distance from the true lines, over x from -10 to 10."""
    return np.mean(
        (intercept - TRUE[:, 0]) ** 2 + (coef[..., 0] - TRUE[:, 1]) ** 2 * 100 / 3, axis=-1
    )


def rows_needed(rows, outliers):
    """The error falls as 1 / rows, so the ratio of the errors is that of the rows needed."""
    errors = dict.fromkeys(LOSSES, 0.0)
    for _ in range(150):
        x, Y = draw(rows, outliers)
        for loss in LOSSES:
            model = sw.fit(x, Y, loss=loss, se=None)
            errors[loss] += error(model.intercept, model.coef)
    return errors["absolute"] / errors["squared"]


def epochs_needed(loss):
    history = sw.fit(*draw(1000), loss=loss, solver=sw.Descent(lr=0.01, epochs=2000)).history
    return np.argmax(error(history.intercept, history.coef) < 0.02)


ratios = {}
for outliers in (0.0, 0.05):
    ratios[outliers] = [rows_needed(rows, outliers) for rows in (50, 200, 800)]
    print(
        f"With {outliers:.0%} outliers, at 50, 200 and 800 rows, the absolute loss needs", end=" "
    )
    print(", ".join(f"{ratio:.2f}" for ratio in ratios[outliers]), "times the rows of the squared.")
print(f"Under normal noise, theory says pi/2 = {np.pi / 2:.2f}.")

epochs = {loss: np.median([epochs_needed(loss) for _ in range(3)]) for loss in LOSSES}
print("Epochs to the same error at lr 0.01:", end=" ")
print(f"{epochs['squared']:.0f} squared, {epochs['absolute']:.0f} absolute.")
