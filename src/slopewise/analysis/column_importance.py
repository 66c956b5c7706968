"""How much each column of the training table moves the score, from the model alone."""

from __future__ import annotations

import numpy as np

from slopewise.analysis.record import Record
from slopewise.arrays import Array
from slopewise.terms.base import Term


def importance_by_column(model: Record) -> Array:
    """√(Σ variance) over the terms that hold each column, averaged over the outputs.

    A column that the model does not use gets 0.
    """
    encoding, coef = model.encoding, model.parameters[:, 1:]
    if encoding.is_matrix:
        return np.sqrt(np.mean((coef * model.spread) ** 2, axis=0))
    variances = dict.fromkeys(encoding.order, 0.0)
    for term, span in encoding.elements.items():
        variance = _variance(model, term, span)
        for column in encoding.sources(term.columns):
            variances[column] += variance
    return np.sqrt([variances[column] for column in encoding.order])


def _variance(model: Record, term: Term, span: slice) -> float:
    """Of the term's part of the score."""
    if deviations := [fit.importance for fit in model.smooths if fit.name == term.name]:
        return float(np.mean(np.square(deviations)))
    coef, means = model.parameters[:, 1:][:, span], np.asarray(model.means)[span]
    if not term.factors:  # its features are taken as uncorrelated, as those of poly are
        return float(np.mean(coef**2 @ model.spread[span] ** 2))
    # At most one of a term's features is not 0 in a row, so E(Σ βx)² = Σ β² E x².
    mean_square = coef**2 @ (model.spread[span] ** 2 + means**2)
    return float(np.mean(np.maximum(mean_square - (coef @ means) ** 2, 0)))
