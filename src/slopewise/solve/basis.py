"""Which columns are independent, and coordinates in which they are well conditioned.

A Gram matrix squares the condition number, so it cannot tell a column that is nearly a combination
of others from one that is. For such a column alone, `Basis` goes back to the data and measures its
residual on the earlier columns. If that is rounding, the column is redundant. Otherwise the
residualised column stands in for it.
"""

from __future__ import annotations

import numpy as np

from slopewise.arrays import Array
from slopewise.errors import InputError
from slopewise.penalties import Penalty
from slopewise.solve.axes import Axes
from slopewise.solve.design import Design
from slopewise.solve.linalg.cholesky import Whitened, whiten
from slopewise.solve.redundancy import Redundant, rounding_errors

#: The largest variance inflation taken from a Gram matrix as it is: it leaves eight digits.
MAX_VIF = 1e8
#: An inflation that leaves digits to spare: two or three even in single precision.
TAME_VIF = 1e3
#: Each round of residualising may show further columns to be weak. One that still is after so many
#: is taken for rounding.
MAX_ROUNDS = 40
#: A column with less than this share in a dependence is not its cause.
MIN_DEPENDENCE_SHARE = 1e-6
#: Up to so many columns that are the cause get dropped instead, each with a new start.
MAX_RESTARTS = 30
#: The squares of numbers below this vanish, so that their column looks constant.
SMALLEST_VALUE = 1e-140


class Basis:
    """Independent axes for curvature·Gram + Q."""

    axes: Axes
    #: The Gram matrix in those axes, and curvature·Gram + Q.
    gram: Array
    matrix: Array
    #: The inverse of `matrix` is RR', where R is `axes_root`, or over the parameters `root`.
    axes_root: Array
    root: Array
    max_vif: float
    redundant: Redundant
    #: For each redundant column, the change of the parameters that changes no score.
    null_space: list[Array]

    def __init__(
        self, design: Design, curvature: float, penalty: Penalty, vif_limit: float = MAX_VIF
    ) -> None:
        """A column whose variance inflation exceeds `vif_limit` is residualised."""
        self.design = design
        self.curvature = curvature
        self.penalty = penalty
        self.vif_limit = vif_limit
        first_column = 1
        if design.intercept:
            first_column = 0
        columns = np.arange(first_column, design.width + 1)
        self._take_in_order(columns)
        if len(self.axes.residualised):
            self._drop_hidden_dependences(columns)

    def _take_in_order(self, columns: Array) -> None:
        """Start afresh from some columns, and drop each that the earlier ones explain."""
        design = self.design
        self.axes = Axes.plain(columns, design.width + 1)
        self.redundant = {}
        self.null_space = []
        self._set_matrix(self.axes.restrict(design.gram))
        whitened = whiten(self.matrix, self.vif_limit)
        if design.known.float32 and not whitened.max_vif < TAME_VIF:
            design.forget_float32_gram()
            self._set_matrix(self.axes.restrict(design.gram))
            whitened = whiten(self.matrix, self.vif_limit)

        for _ in range(MAX_ROUNDS):
            if not whitened.weak:
                break
            self._residualise(whitened)
            whitened = whiten(self.matrix, self.vif_limit)
        if whitened.weak and self.vif_limit < MAX_VIF:
            # A stricter limit asks for better conditioning, and is no reason to drop a column.
            whitened = whiten(self.matrix, MAX_VIF)

        self.axes_root = whitened.root
        if whitened.weak:
            self.axes_root = np.delete(self.axes_root, whitened.weak, axis=0)
            self._drop(whitened.weak, self.axes.lift(whitened.transform[:, whitened.weak]).T)
        self.root = self.axes.lift(self.axes_root)
        if len(self.axes.residualised):
            self.max_vif = np.inf
        else:
            self.max_vif = whitened.max_vif

    def _set_matrix(self, gram: Array) -> None:
        self.gram = gram
        self.matrix = self.curvature * gram
        self.axes.add_penalty(self.matrix, self.penalty)

    def _residualise(self, whitened: Whitened) -> None:
        """One pass: replace each weak axis by its residual, and drop those that are rounding."""
        design, weak, old_axes = self.design, whitened.weak, self.axes
        coefficients = old_axes.lift(whitened.transform[:, weak]).T
        unchanged = ~np.isin(old_axes.residualised, weak)
        axes = Axes(
            old_axes.columns,
            np.concatenate([old_axes.residualised[unchanged], weak]),
            np.vstack([old_axes.coefficients[unchanged], coefficients]),
        )
        measured = design.rows.reduce(axes.residualised_gram) / design.weight
        gram = axes.restrict(design.gram).copy()
        gram[axes.residualised] = measured
        gram[:, axes.residualised] = measured.T
        self.axes = axes
        self._set_matrix(gram)

        # Coefficients from the Gram matrix are inexact, so the residuals still overlap the earlier
        # columns a little. Take that out too before judging their size.
        strong = np.delete(np.arange(len(gram)), weak)
        is_earlier = strong[:, None] < np.array(weak)
        overlap = np.where(is_earlier, whitened.root.T @ self.matrix[:, weak], 0.0)
        residual_squares = self.matrix.diagonal()[weak] - (overlap**2).sum(axis=0)
        coefficients = coefficients - old_axes.lift(whitened.root @ overlap).T
        noise = self.curvature * (np.abs(coefficients) @ self._rounding()) ** 2
        is_rounding = residual_squares <= noise
        self._drop(np.array(weak)[is_rounding].tolist(), coefficients[is_rounding])

    def _drop_hidden_dependences(self, columns: Array) -> None:
        """For each, drop the last column with a large share in it, and start afresh."""
        null_vectors: dict[int, Array] = {}
        while len(null_vectors) < MAX_RESTARTS:
            vector = self._hidden_dependence()
            if vector is None:
                break
            shares = np.abs(vector) * self._rounding()
            column = np.flatnonzero(shares > 0.1 * shares.max())[-1]
            null_vectors[column] = vector / vector[column]
            columns = columns[columns != column]
            self._take_in_order(columns)
        if null_vectors:
            self._record(np.array(list(null_vectors)), np.array(list(null_vectors.values())))

    def _hidden_dependence(self) -> Array | None:
        """Parameters whose scores are rounding, though no single column was found to be at fault.

        Residuals of residuals can multiply up to that (Kahan, 1966). It shows as an axis that is
        lost in its own rounding, or as a dropped column with hardly a share in its null vector.
        """
        if not len(self.axes.residualised):
            return None
        sizes = np.sqrt(self.design.gram.diagonal())
        for feature, vector in zip(self.redundant, self.null_space, strict=True):
            shares = np.abs(vector) * sizes
            if 0 < shares[feature + 1] < MIN_DEPENDENCE_SHARE * shares.max():
                return vector
        # Each column of the root has scores of size 1/√curvature.
        is_lost = self.curvature * (self._rounding() @ np.abs(self.root)) ** 2 >= 1
        if is_lost.any():
            return self.root[:, is_lost.argmax()]
        return None

    def _rounding(self) -> Array:
        return rounding_errors(self.design, np.sqrt(self.design.gram.diagonal()), slice(None))

    def _drop(self, places: list[int], null_vectors: Array) -> None:
        """Remove the axes at some places, whose columns are redundant."""
        if not places:
            return
        magnitudes = np.abs(self.design.pilot.X.numbers()[1]).max(axis=0, initial=0)
        if ((magnitudes > 0) & (magnitudes < SMALLEST_VALUE)).any():
            raise InputError(
                "A column holds only numbers below 1e-140, too small to fit. Rescale it."
            )
        self._record(self.axes.columns[places], null_vectors)
        self.axes = self.axes.without(places)
        self._set_matrix(np.delete(np.delete(self.gram, places, axis=0), places, axis=1))

    def _record(self, columns: Array, null_vectors: Array) -> None:
        """Note what each redundant column repeats: the columns with more than a trace in it."""
        shares = np.abs(null_vectors) * np.sqrt(self.design.gram.diagonal())
        largest = shares.max(axis=1, keepdims=True)
        noise = 1e3 * (np.abs(null_vectors) * self._rounding()).max(axis=1, keepdims=True)
        takes_part = shares > np.clip(noise, MIN_DEPENDENCE_SHARE * largest, 1e-4 * largest)
        for column, vector, parts in zip(columns.tolist(), null_vectors, takes_part, strict=True):
            parts[column] = False
            self.redundant[column - 1] = (np.flatnonzero(parts) - 1).tolist()
            parts[column] = True
            self.null_space.append(np.where(parts, vector, 0.0))
