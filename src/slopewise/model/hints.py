"""What to try when a plain fit clearly misses something. It looks only at a few rows."""

from __future__ import annotations

import numpy as np

from slopewise.arrays import Array
from slopewise.encode.prepare import Prepared
from slopewise.errors import Notes, listing, option
from slopewise.solve.loop import Result

MIN_ROWS, MAX_ROWS, MAX_COLUMNS = 40, 2000, 300
#: A bend is clear if its z value is this large, and it holds this share of what the fit has left.
CLEAR, WORTHWHILE = 4.5, 0.02
#: Predictions below zero are worth a word from this share of the rows on.
NEGATIVE = 0.01
#: A classifier that saves less than this share of the cost of guessing has found next to nothing.
GUESSING = 0.1


def _clipped(values: Array) -> Array:
    centred = values - values.mean(axis=0)
    reach = 3 * np.sqrt(np.mean(centred * centred, axis=0))
    centred = np.clip(centred, -reach, reach)
    return centred - centred.mean(axis=0)


def suggest(prepared: Prepared, result: Result, notes: Notes) -> None:
    design, loss, encoding = result.problem.design, result.problem.loss, prepared.encoding
    if (
        design.count < MIN_ROWS
        or loss.coupled
        or not loss.smooth
        or design.absorbed
        or result.separation
    ):
        return
    if design.width > MAX_COLUMNS:
        return
    block = design.pilot.take(slice(None, None, len(design.pilot) // MAX_ROWS + 1))
    scores = block.scores(result.theta[:1])
    slope = block.weigh(loss.value_and_gradient(scores, block.y[:1])[1][0])
    positions, values = block.X.numbers()
    if not (slope.any() and result.cost > 1e-12 * result.problem.null[0]):
        return

    # The score test of each column's square, less its line, with the sandwich for its variance.
    # Both are clipped, or one far row would be all of that variance.
    slope, centred = _clipped(slope), _clipped(values)
    squares = centred * centred
    sizes = squares.sum(axis=0) + 1e-300
    bends = (
        squares - sizes / len(block) - centred * (np.einsum("ij,ij->j", squares, centred) / sizes)
    )
    along, bends = slope @ bends, bends * bends
    lengths = bends.sum(axis=0)
    clear = along**2 > np.maximum(
        CLEAR**2 * (slope**2 @ bends), WORTHWHILE * (slope @ slope) * lengths
    )
    if (clear := clear & (lengths > 1e-9 * sizes**2 / len(block))).any():
        features = encoding.features
        names = [features[j] for j in np.arange(design.width)[positions][clear]]
        if names := [
            name
            for name in names
            if encoding.is_matrix
            or len(encoding.terms_of(name) if name in encoding.by_name else ()) == 1
        ]:
            notes.append(
                f"The residuals bend along {listing(names, 4)}. Try "
                f"{option('terms', f'curve({names[0]})')}, "
                f"or to predict, {option('terms', 'auto')}."
            )

    if loss.shift_invariant and not (encoding.targets[0].log or encoding.offset):
        shift = 0.0 if design.y_shift is None else design.y_shift[0]
        below = float(np.mean(scores < -shift))
        if below > NEGATIVE and not design.rows.reduce_targets(lambda b: (b.y[0] < -shift).sum()):
            notes.append(
                f"It predicts below zero for {below:.0%} of the rows, though the target never is. "
                f"Try {option('loss', 'poisson')}, whose predictions are means above zero."
            )


def suggest_product(prepared: Prepared, result: Result, notes: Notes) -> None:
    """For two classes that no straight boundary tells apart but a product of two columns does, as
    in XOR. `result` is the optimum, also after a descent."""
    design, loss, encoding = result.problem.design, result.problem.loss, prepared.encoding
    if not loss.binary or design.absorbed or design.width > MAX_COLUMNS:
        return
    saved = 1 - result.cost / result.problem.null[0]
    if saved > GUESSING or not result.converged:
        return
    block = design.pilot.take(slice(None, None, len(design.pilot) // MAX_ROWS + 1))
    positions, values = block.X.numbers()
    if values.shape[1] < 2:
        return

    # The score test of each pair's product, and the share of the residuals that it explains.
    slope = block.weigh(loss.value_and_gradient(block.scores(result.theta), block.y)[1][0])
    centred = _clipped(values)
    squares = centred * centred
    explained = np.triu((centred.T * slope) @ centred, 1) ** 2
    z_squared = explained / ((squares.T * slope**2) @ squares + 1e-300)
    share = explained / ((slope @ slope) * (squares.T @ squares) + 1e-300)
    pair = np.unravel_index(share.argmax(), share.shape)
    # A handful of rows passes no test, but there the product can explain nearly everything.
    clear = z_squared[pair] > CLEAR**2 or share[pair] > 1 - GUESSING
    if not (clear and share[pair] > GUESSING):
        return
    names = [encoding.features[j] for j in np.arange(design.width)[positions][list(pair)]]
    if encoding.is_matrix or all(name in encoding.by_name for name in names):
        notes.append(
            "No straight boundary tells these classes apart: the best one does little or no better "
            f"than guessing. They depend on {listing(names)} together, as in XOR. Add their "
            f"product with {option('terms', ':'.join(names))}."
        )
