"""The sandwich H⁻¹·Var(gradient)·H⁻¹, with its small-sample factors and degrees of freedom."""

from __future__ import annotations

from collections.abc import Iterable
from typing import cast

import numpy as np

from slopewise.arrays import Array
from slopewise.inference import meat
from slopewise.inference.covariance import CLUSTERED, HC1, HC3, Covariance, inverse_root
from slopewise.inference.penalised import penalty_form
from slopewise.inference.projection import Projection
from slopewise.losses import Pinball
from slopewise.solve.design import Design
from slopewise.solve.hessian import Factored
from slopewise.solve.loop import Result

#: A coefficient with a smaller effective sample of rows, clusters or times gets no error.
MIN_EFFECTIVE_SIZE = 3.5
#: Under HC3, that holds for a level of fewer rows than this. Any other coefficient only needs an
#: effective sample that is clearly more than one row.
SMALL_LEVEL_ROWS = 20
MORE_THAN_ONE_ROW = 1.1
#: Below this many clusters or times, an indicator's effective sample sets its degrees of freedom.
FEW_GROUPS = 12
#: A quantile's coefficient needs this many of its rows to lie beyond the fitted quantile.
MIN_ROWS_BEYOND = 5


class Sandwich:
    """The covariances of one result's targets."""

    def __init__(
        self, result: Result, hessian: Factored, residual_dof: float, factors: Iterable[slice]
    ) -> None:
        """`factors` has the features of each term with levels."""
        self.problem = result.problem
        self.residual_dof = residual_dof
        self.factors = factors
        self.projection = Projection.of(result, hessian)
        #: R as in `Covariance.root`, and with a row for each coefficient of each output.
        self.root = inverse_root(result, hessian)
        self.flat_root = self.root.reshape(-1, self.root.shape[2])

    def covariance(self, kind: str, target: int, scale: float) -> Covariance:
        """`scale` is the target's, as in `Statistics`."""
        if kind == HC1:
            return self._hc1(target, scale)
        if kind == HC3:
            return self._hc3(target, scale)
        return self._grouped(kind, target, scale)

    def _hc1(self, target: int, scale: float) -> Covariance:
        design, loss = self.problem.design, self.problem.loss
        matrix = meat.independent(design.rows, self.projection, target)
        if loss.dispersed or (loss.shift_invariant and loss.smooth):
            matrix = matrix * (design.observations / self.residual_dof)
        return Covariance(self._root_around(matrix, scale), self._dof_of_independent_rows)

    def _hc3(self, target: int, scale: float) -> Covariance:
        rows = self.problem.design.rows
        found = meat.leverage_corrected(rows, self.projection, target, self.flat_root)
        sizes = found.effective_sizes.reshape(self.root.shape[:2])
        is_small_level = self._level_rows() < SMALL_LEVEL_ROWS
        needed = np.where(is_small_level, MIN_EFFECTIVE_SIZE, MORE_THAN_ONE_ROW)
        dofs = np.where(sizes >= needed, np.clip(sizes - 1, 1, self.residual_dof), np.nan)
        dof = self._dof_of_independent_rows
        return Covariance(self._root_around(found.matrix, scale), dof, self._completed(dofs, dof))

    def _grouped(self, kind: str, target: int, scale: float) -> Covariance:
        """For clusters or times."""
        design = self.problem.design
        count = design.observations
        may_be_rare = np.tile(_may_be_rare(design), (len(self.root), 1))
        rare_root = self.root[may_be_rare]
        if kind == CLUSTERED:  # with fixest's factors
            found = meat.clustered(design.rows, self.projection, target, rare_root)
            groups = min(found.groups)
            dof = groups - 1.0
            factor = groups / max(groups - 1, 1) * (count - 1) / self.residual_dof
        else:  # close to the fixed-b critical values of Kiefer and Vogelsang (2005)
            found = meat.serial(design.rows, self.projection, target, rare_root)
            (groups,) = found.groups
            window = cast(int, found.lag) + 1
            dof = min(groups / window, groups - 1)
            factor = count / self.residual_dof

        dofs = np.full(may_be_rare.shape, dof or np.nan)
        dofs[may_be_rare] = _dofs_of_indicators(found.effective_sizes, groups, dof)
        root = self._root_around(found.matrix * factor, scale)
        return Covariance(root, dof or None, self._completed(dofs, dof), found.groups, found.lag)

    @property
    def _dof_of_independent_rows(self) -> float | None:
        if self.problem.loss.dispersed:
            return self.residual_dof
        return None

    def _root_around(self, matrix: Array, scale: float) -> Array:
        """A root of R·matrix·R'/W². Negative variances, which two-way clusters can give, are 0."""
        design = self.problem.design
        if design.smooths:  # what a penalty holds back is unknown too (Wood, 2017, §6.10)
            prior = penalty_form(self.problem.penalty, self.projection.directions)
            matrix = matrix + scale * design.weight * prior
        variances, vectors = np.linalg.eigh(matrix)
        return self.root @ (vectors * np.sqrt(np.maximum(variances, 0)) / design.weight)

    def _completed(self, dofs: Array, dof: float | None) -> Array:
        """With the rules for quantiles, and for softmax's baseline class, which is fixed at 0."""
        if not self.problem.loss.smooth:
            q = cast(Pinball, self.problem.loss).q
            rows_beyond = self._level_rows() * min(q, 1 - q)
            dofs[:, rows_beyond < MIN_ROWS_BEYOND] = np.nan
        if self.problem.design.baseline:
            dofs[0] = dof or self.residual_dof
        return dofs

    def _level_rows(self) -> Array:
        """For each parameter, the rows that it compares with the rest: all of them for a number.
        For an indicator, the fewest of those with a 1, with a 0, and at its term's baseline."""
        design = self.problem.design
        mean, indicators = design.moments[0], design.indicators
        shares = np.where(indicators, np.minimum(mean, 1 - mean), 1.0)
        for features in self.factors:
            baseline_share = 1 - mean[features].sum()
            if indicators[features].all() and baseline_share > 1e-9:
                shares[features] = np.minimum(shares[features], baseline_share)
        rounding = 1e-6  # so that a whole number of rows is not taken for fewer
        return (np.append(1.0, shares) * design.observations + rounding)[design.others]


def _dofs_of_indicators(effective_sizes: Array, groups: int, dof: float) -> Array:
    """One that varies within only a few of the groups has fewer than the usual `dof`, or none."""
    is_rare = effective_sizes < min(FEW_GROUPS, groups / 2)
    dofs = np.where(is_rare, np.minimum(effective_sizes - 1, dof), dof or np.nan)
    dofs[is_rare & (effective_sizes < MIN_EFFECTIVE_SIZE)] = np.nan
    return dofs


def _may_be_rare(design: Design) -> Array:
    """Marks the parameters whose columns are mostly 0 or 1, and so may vary in only a few groups.
    Beside those, the intercept is a baseline that may be rare too."""
    positions, values = design.pilot.X.numbers()
    is_indicator = np.ones(design.width, bool)
    is_indicator[positions] = np.mean(values == 0, axis=0) + np.mean(values == 1, axis=0) > 0.5
    is_indicator = is_indicator[design.others[1:] - 1]
    return np.append(is_indicator.any() and not design.eliminated, is_indicator)
