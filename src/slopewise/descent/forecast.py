"""How many more epochs a slow full-batch descent needs, without running them.

On a quadratic cost, each epoch multiplies the distance from the optimum along an eigenvector of the
Hessian by a fixed factor z. So k epochs cover the share 1 − zᵏ of Newton's step along it, for any
k. That closed form is exact for least squares. Other costs are taken as quadratic over one jump of
k epochs, which is kept so short that the cost changes little (an exponential integrator).
"""

from __future__ import annotations

import numpy as np

from slopewise.arrays import Array
from slopewise.losses import Loss

#: A jump aims to lower the logarithm of the excess cost by this much, and is refused beyond twice
#: that. It is also refused if the logarithm rises by more than rounding explains.
FALL, ROUNDING_RISE = 0.2, 0.01
#: The next jump is at most this many times longer or shorter.
MAX_CHANGE = 8.0
MAX_JUMPS = 400
#: The epochs in the first jump.
FIRST_JUMP = 100.0


def log_contraction(steps: Array, momentum: float) -> Array:
    """log |z| for `steps` = lr·λ, where z is the larger root of z² − (1 + m − lr·λ)·z + m = 0."""
    trace = np.abs(1 + momentum - steps)
    largest = (trace + np.sqrt(np.maximum(trace**2 - 4 * momentum, 0))) / 2
    modulus = np.maximum(largest, np.sqrt(momentum))  # complex roots have the modulus √m
    # Near z = 1 that cancels, so there the equation is solved for 1 − z.
    total = 1 - momentum + steps
    deficit = 2 * steps / (total + np.sqrt(np.maximum(total**2 - 4 * steps, 0)))
    near_one = steps < (1 - np.sqrt(momentum)) ** 2
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(near_one, np.log1p(-deficit), np.log(modulus))


def epochs_to_reach(
    loss: Loss,
    X: Array,
    y: Array,
    thetas: Array,
    rates: Array,
    *,
    momentum: float,
    lowest: float,
    excess: float,
) -> Array:
    """For runs now at `thetas`, (runs, 1 + features): the epochs until the cost is only `excess`
    above the `lowest`. NaN where a run's rate is not stable all the way."""
    columns = np.column_stack([np.ones(len(X)), X])
    scores = thetas @ columns.T
    # With the largest columns first, an SVD keeps the digits of its smallest singular values.
    columns = columns[:, np.argsort(-np.linalg.norm(columns, axis=0))]

    def log_excess(scores: Array) -> Array:
        """The logarithm of each run's excess cost, over that which is to be reached."""
        losses, _ = loss.value_and_gradient(scores, y)
        return np.log(np.maximum(losses.mean(axis=1) - lowest, 1e-300) / excess)

    needed = np.full(len(thetas), np.nan)
    # These and the scores have an entry for each run that is still on its way.
    active = np.arange(len(thetas))
    remaining = log_excess(scores)
    elapsed = np.zeros(len(active))
    jump_epochs = np.full(len(active), FIRST_JUMP)
    for _ in range(MAX_JUMPS):
        if not len(active):
            break
        moved, stable = _jump(loss, columns, y, scores, rates[active], momentum, jump_epochs)
        fall = remaining - log_excess(moved)
        positive_fall = np.maximum(fall, 1e-300)
        descended = fall > -ROUNDING_RISE
        accepted = stable & descended & (fall < 2 * FALL)
        arrived = accepted & (fall >= remaining)
        arrival = elapsed + jump_epochs * remaining / positive_fall  # by linear interpolation
        needed[active[arrived]] = arrival[arrived]

        scores[accepted] = moved[accepted]
        remaining[accepted] -= fall[accepted]
        elapsed[accepted] += jump_epochs[accepted]
        change = np.clip(FALL / positive_fall, 1 / MAX_CHANGE, MAX_CHANGE)
        jump_epochs = jump_epochs * np.where(descended, change, 1 / MAX_CHANGE)

        going = stable & ~arrived
        active, scores, remaining = active[going], scores[going], remaining[going]
        elapsed, jump_epochs = elapsed[going], jump_epochs[going]
    return needed


def _jump(
    loss: Loss,
    columns: Array,
    y: Array,
    scores: Array,
    rates: Array,
    momentum: float,
    epochs: Array,
) -> tuple[Array, Array]:
    """Each run's (rows,) scores after its `epochs`, and whether its rate is stable where it is."""
    rows = len(columns)
    slopes = loss.value_and_gradient(scores, y)[1]
    curvatures = np.broadcast_to(loss.curvature(scores, y, slopes), scores.shape)
    # The Hessian is AᵀA for these weighted columns A, so their SVD gives its eigenvectors.
    weighted = np.sqrt(curvatures / rows)[:, :, None] * columns
    _, singular_values, directions = np.linalg.svd(weighted, full_matrices=False)
    eigenvalues = np.maximum(singular_values**2, 1e-150)
    changes = directions @ columns.T  # of the scores, along each eigenvector
    gradient = np.vecdot(changes, slopes[:, None]) / rows
    contraction = log_contraction(rates[:, None] * eigenvalues, momentum)
    covered = -np.expm1(epochs[:, None] * np.minimum(contraction, 0))  # 1 − zᵏ
    moves = -covered * gradient / eigenvalues
    return scores + (moves[:, None] @ changes)[:, 0], contraction.max(axis=1) < 0
