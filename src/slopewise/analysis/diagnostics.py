"""Each row's residual, leverage and influence."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.analysis.estimates import covariance_root
from slopewise.analysis.record import Record
from slopewise.arrays import Array, to_host
from slopewise.data.block import Block
from slopewise.data.threads import serial_blas
from slopewise.encode.blocks import naming_bad_cells, to_block
from slopewise.encode.matching import matched
from slopewise.errors import InputError, Notes, NotFinite
from slopewise.inference.covariance import CLASSICAL, Information
from slopewise.inference.projection import Projection
from slopewise.inference.results import Statistics
from slopewise.inference.statistics import cooks_distance, has_cooks_distance
from slopewise.readers.table import Part
from slopewise.terms.new_rows import unknown_rows

if TYPE_CHECKING:
    import polars as pl

COLUMNS = ("fitted", "residual", "leverage", "cooks_distance")


class Diagnoser:
    """A row's leverage is h = a·x'(X'AX)⁻¹x, where a is its weight times its Fisher information."""

    def __init__(self, model: Record) -> None:
        self.loss = model.loss_function()
        self.theta = model.encoding.widen(model.parameters)
        if self.loss.coupled:
            raise InputError("A softmax model has no single residual. See plot.calibration.")
        if model.encoding.absorbed:
            raise InputError(
                "Leverage needs the errors of all effects, and absorbed ones have none."
            )
        inference, covariance_roots = covariance_root(model, "Leverage")
        self.scales = [_scale(statistics) for statistics in inference.statistics]

        # For each output, a matrix R with RR' = (X'AX)⁻¹.
        if inference.kind == CLASSICAL:  # that covariance is scale·(X'AX)⁻¹
            roots = covariance_roots / np.sqrt(self.scales)[:, None, None]
        elif inference.leverage_root is not None:
            roots = inference.leverage_root
        else:
            raise InputError("Leverage is not kept in a version 1 model file. Fit the model again.")

        curvature = Information(self.loss, self.theta)
        self.projections = []
        for root in roots:
            directions = model.encoding.widen(root.T)[:, None]
            self.projections.append(Projection(curvature, self.theta, directions, weight=1.0))

    def on_block(self, block: Block) -> Array:
        """(`COLUMNS` and the standardised deviance residual, outputs, rows), as fitted."""
        loss = self.loss
        scores = block.scores(self.theta)
        if not np.isfinite(scores).all():
            raise NotFinite
        fitted = loss.mean(scores)
        residual = block.y - fitted

        if not has_cooks_distance(loss):  # without a likelihood, all rows are equally informative
            leverage = self._leverage(block, information=np.ones_like(scores))
            no_distance = np.full_like(scores, np.nan)
            return to_host(np.stack([fitted, residual, leverage, no_distance, residual]))

        # The information does not depend on the target, so any valid one will do.
        valid_target = np.ones_like(block.y)
        _, slope = loss.value_and_gradient(scores, valid_target)
        information = loss.information(scores, valid_target, slope)
        leverage = self._leverage(block, information=information)
        # Pearson's residual is (y − μ)·√(w / V(μ)), and the information is (dμ/ds)² / V(μ).
        pearson = residual * np.sqrt(information * block.unit) / loss.mean_slope(scores)
        row_losses, _ = loss.value_and_gradient(scores, block.y)
        deviance = 2 * row_losses * block.unit

        distance = np.empty_like(scores)
        for k, scale in enumerate(self.scales):
            rank = len(self.projections[k].directions)
            distance[k] = cooks_distance(pearson[k] ** 2, leverage[k], rank, scale)
            deviance[k] /= scale * (1 - leverage[k])
        # The standardised deviance residual is ±√(deviance / (scale·(1 − h))).
        standardised = np.sign(pearson) * np.sqrt(np.abs(deviance))
        return to_host(np.stack([fitted, residual, leverage, distance, standardised]))

    def _leverage(self, block: Block, *, information: Array) -> Array:
        """a·‖R'x‖², as (outputs, rows)."""
        by_output = []
        for k, projection in enumerate(self.projections):
            squared_norms = []
            for _, projected in projection.pieces(block):
                squared_norms.append(np.einsum("rkn,rkn->n", projected, projected))
            by_output.append(np.concatenate(squared_norms) * information[k] * block.unit)
        return np.stack(by_output)


def _scale(statistics: Statistics) -> float:
    """A version 1 model file has none. For the squared loss, whose curvature is 2, it is 2σ²."""
    if statistics.scale:
        return statistics.scale
    return 2 * (statistics.residual_sd or 0) ** 2


def diagnose(model: Record, data: Any, **row_values: Any) -> pl.DataFrame:
    """`row_values` are those given beside the data: the target, weights, counts and offset."""
    import polars as pl

    diagnoser = Diagnoser(model)
    notes = Notes()
    parts = matched(data, model.encoding, notes, labelled=True, **row_values)
    with serial_blas, np.errstate(all="ignore"), naming_bad_cells(parts):
        by_part = parts.reduce(partial(_diagnose_part, model, diagnoser))
    values = np.concatenate(by_part, axis=2)
    notes.emit(stacklevel=3)

    _, output_count, row_count = values.shape
    columns = {}
    if output_count > 1:
        columns["output"] = np.repeat(model.outputs, row_count)
    for name, column in zip(COLUMNS, values, strict=True):
        columns[name] = column.ravel()
    return pl.DataFrame(columns, nan_to_null=True)


def _diagnose_part(model: Record, diagnoser: Diagnoser, part: Part) -> list[Array]:
    """(`COLUMNS`, outputs, rows), with NaN for a row that a fit would leave out.

    It comes in a list, since `reduce` joins lists but adds arrays.
    """
    encoding = model.encoding
    whole = to_block(part, encoding, model.classes, diagnoser.loss, predicting=True)
    observations = part.observations
    is_known = ~unknown_rows(encoding, part)
    if encoding.targets[0].trials:
        whole, observations = _as_shares(whole, part)
        is_known = is_known[::2]

    values = np.full((len(COLUMNS), len(model.parameters), len(whole)), np.nan)
    rows = np.flatnonzero(is_known & to_host(observations > 0))
    if len(rows) > 0:
        by_block = [diagnoser.on_block(block.ready()) for block in whole.take(rows).split()]
        values[..., rows] = np.concatenate(by_block, axis=2)[: len(COLUMNS)]
    return [values]


def _as_shares(block: Block, part: Part) -> tuple[Block, Array]:
    """Joins each row of failures with the row of successes that follows it.

    Returns a block whose target is the share of successes, and the number of trials of each row.
    """
    counts = np.asarray(part.observations).reshape(-1, 2)
    weights = np.asarray(part.weights).reshape(-1, 2)
    trials = counts.sum(axis=1)
    share = counts[:, 1] / trials
    joined = block.take(slice(None, None, 2))
    return joined.changed(target=share[None], weight=weights.sum(axis=1), count=None), trials
