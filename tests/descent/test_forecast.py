import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from slopewise.descent.forecast import epochs_to_reach
from slopewise.losses import Logistic


@pytest.mark.parametrize("momentum", [0, 0.9])
@pytest.mark.parametrize("noise", [0, 1], ids=["separable", "overlapping"])
def test_the_forecast_for_two_classes_matches_a_real_run(noise, momentum):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 2)) * [1, 3] + [2, 0]
    y = 1.0 * (X[:, 0] + noise * rng.normal(size=30) > 2)
    columns, lr = np.column_stack([np.ones(30), X]), 0.005 * (1 - momentum)
    thetas, velocity = [np.zeros(3)], 0
    for _ in range(8000):
        velocity = momentum * velocity + (expit(columns @ thetas[-1]) - y) @ columns / 30
        thetas.append(thetas[-1] - lr * velocity)

    def cost(theta):
        return np.logaddexp(0, (1 - 2 * y) * (columns @ theta)).mean()

    lowest = minimize(cost, thetas[-1], tol=1e-10).fun
    goal = {"momentum": momentum, "lowest": lowest, "excess": cost(thetas[-1]) - lowest}
    more = epochs_to_reach(Logistic(), X, y, thetas[300][None], np.array([lr]), **goal)
    assert 300 + more[0] == pytest.approx(8000, rel=0.05)
