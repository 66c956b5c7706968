"""What to try when a plain fit clearly misses something. It looks only at a few rows."""

from __future__ import annotations

import numpy as np

from slopewise.arrays import Array
from slopewise.data.block import Block
from slopewise.encode.prepare import Prepared
from slopewise.errors import Notes, listing, option
from slopewise.solve.design import Design
from slopewise.solve.loop import Result

MIN_ROWS, MAX_ROWS, MAX_COLUMNS = 40, 2000, 300
#: A bend is clear if its z value is this large, and it holds this share of what the fit has left.
CLEAR, WORTHWHILE = 4.5, 0.02
#: Predictions below zero are worth a word from this share of the rows on.
NEGATIVE = 0.01
#: A classifier that saves less than this share of the cost of guessing has found next to nothing.
GUESSING = 0.1


def _clipped(values: Array) -> Array:
    """Centred, and cut off at three standard deviations."""
    centred = values - values.mean(axis=0)
    limit = 3 * np.sqrt(np.mean(centred * centred, axis=0))
    centred = np.clip(centred, -limit, limit)
    return centred - centred.mean(axis=0)


def _few_rows(design: Design) -> Block:
    stride = len(design.pilot) // MAX_ROWS + 1
    return design.pilot.take(slice(None, None, stride))


def suggest(prepared: Prepared, result: Result, notes: Notes) -> None:
    design, loss = result.problem.design, result.problem.loss
    if design.count < MIN_ROWS or design.width > MAX_COLUMNS or design.absorbed:
        return
    if loss.coupled or not loss.smooth or result.separation:
        return
    block = _few_rows(design)
    scores = block.scores(result.theta[:1])
    slopes = block.weigh(loss.value_and_gradient(scores, block.y[:1])[1][0])
    if not (slopes.any() and result.cost > 1e-12 * result.problem.null[0]):  # a perfect fit
        return
    _suggest_curve(prepared, design, block, slopes, notes)
    encoding = prepared.encoding
    if loss.shift_invariant and not (encoding.targets[0].log or encoding.offset):
        _suggest_poisson(design, scores, notes)


def _is_curved(slopes: Array, values: Array) -> Array:
    """For each column, the score test of its square less its line, with a robust variance.

    Slopes and values are clipped, or one far row would be all of that variance.
    """
    rows = len(values)
    slopes, centred = _clipped(slopes), _clipped(values)
    squares = centred * centred
    sums_of_squares = squares.sum(axis=0) + 1e-300
    line_coef = np.einsum("ij,ij->j", squares, centred) / sums_of_squares
    quadratic = squares - sums_of_squares / rows - centred * line_coef
    squared_quadratic = quadratic * quadratic
    squared_norms = squared_quadratic.sum(axis=0)
    squared_score = (slopes @ quadratic) ** 2
    is_significant = squared_score > CLEAR**2 * (slopes**2 @ squared_quadratic)
    is_worthwhile = squared_score > WORTHWHILE * (slopes @ slopes) * squared_norms
    has_over_two_values = squared_norms > 1e-9 * sums_of_squares**2 / rows
    return is_significant & is_worthwhile & has_over_two_values


def _suggest_curve(
    prepared: Prepared, design: Design, block: Block, slopes: Array, notes: Notes
) -> None:
    encoding = prepared.encoding
    positions, values = block.X.numbers()
    curved = np.arange(design.width)[positions][_is_curved(slopes, values)]
    if not len(curved):
        return
    features = encoding.features
    names = [features[j] for j in curved]
    if not encoding.is_matrix:  # only columns that have no other term yet
        names = [name for name in names if name in encoding.by_name]
        names = [name for name in names if len(encoding.terms_of(name)) == 1]
    if names:
        notes.append(
            f"The residuals bend along {listing(names, 4)}. Try "
            f"{option('terms', f'curve({names[0]})')}, or to predict, {option('terms', 'auto')}."
        )


def _suggest_poisson(design: Design, scores: Array, notes: Notes) -> None:
    zero = 0.0  # in the units of the scores, from which the target's mean may have been taken
    if design.y_shift is not None:
        zero = -design.y_shift[0]
    negative_share = float(np.mean(scores < zero))
    if negative_share <= NEGATIVE:
        return
    negative_targets = design.rows.reduce_targets(lambda block: (block.y[0] < zero).sum())
    if not negative_targets:
        notes.append(
            f"It predicts below zero for {negative_share:.0%} of the rows, though the target never "
            f"is. Try {option('loss', 'poisson')}, whose predictions are means above zero."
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
    block = _few_rows(design)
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
