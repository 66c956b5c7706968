"""Each row's residual, leverage and influence."""

from __future__ import annotations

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
from slopewise.inference.sandwich import Projection
from slopewise.inference.statistics import cooks_distance, has_cooks_distance
from slopewise.readers.table import Part
from slopewise.terms.new_rows import unknown_rows

if TYPE_CHECKING:
    import polars as pl

COLUMNS = ("fitted", "residual", "leverage", "cooks_distance")


class Diagnoser:
    def __init__(self, model: Record) -> None:
        self.loss, self.theta = model.loss_function(), model.encoding.widen(model.parameters)
        if self.loss.coupled:
            raise InputError("A softmax model has no single residual. See plot.calibration.")
        if model.encoding.absorbed:
            raise InputError(
                "Leverage needs the errors of all effects, and absorbed ones have none."
            )
        inference, root = covariance_root(model, "Leverage")
        self.scales = [one.scale or 2 * (one.residual_sd or 0) ** 2 for one in inference.statistics]
        if inference.kind == CLASSICAL:
            root = root / np.sqrt(self.scales)[:, None, None]
        elif inference.leverage_root is None:
            raise InputError("Leverage is not kept in a version 1 model file. Fit the model again.")
        else:
            root = inference.leverage_root
        curvature = Information(self.loss, self.theta)
        directions = (model.encoding.widen(one.T)[:, None] for one in root)
        self.projections = [Projection(curvature, self.theta, one, 1.0) for one in directions]

    def on_block(self, block: Block) -> Array:
        """(`COLUMNS` and the standardised deviance residual, outputs, rows), as fitted."""
        loss, scores = self.loss, block.scores(self.theta)
        if not np.isfinite(scores).all():
            raise NotFinite
        fitted = loss.mean(scores)
        if likelihood := has_cooks_distance(loss):
            # The slope is the residual times information / (dμ/dscore), also for a share.
            slope = loss.value_and_gradient(scores, 1 + 0 * block.y)[1]
            information = loss.information(scores, 1 + 0 * block.y, slope)
            pearson = (
                (block.y - fitted) * np.sqrt(information * block.unit) / loss.mean_slope(scores)
            )
        else:
            information, pearson = 1 + 0 * scores, block.y - fitted
        leverage, cooks = np.zeros_like(scores), np.full_like(scores, np.nan)
        deviance = 2 * loss.value_and_gradient(scores, block.y)[0] * block.unit
        for k, (projection, scale) in enumerate(zip(self.projections, self.scales, strict=True)):
            lengths = [np.einsum("rkn,rkn->n", one, one) for _, one in projection.pieces(block)]
            leverage[k] = np.concatenate(lengths) * information[k] * block.unit
            if likelihood:
                rank = len(projection.directions)
                cooks[k] = cooks_distance(pearson[k] ** 2, leverage[k], rank, scale)
                deviance[k] /= scale * (1 - leverage[k])
        signed = np.sign(pearson) * np.sqrt(np.abs(deviance)) if likelihood else pearson
        return to_host(np.stack([fitted, block.y - fitted, leverage, cooks, signed]))


def diagnose(model: Record, data: Any, **beside: Any) -> pl.DataFrame:
    import polars as pl

    diagnoser, notes, encoding = Diagnoser(model), Notes(), model.encoding

    def on_part(part: Part) -> list[Array]:
        whole, used = (
            to_block(part, encoding, model.classes, diagnoser.loss, True),
            part.observations,
        )
        if encoding.targets[0].trials:  # a row's successes and failures are together again
            counts, weights = (np.asarray(one).reshape(-1, 2) for one in (used, part.weights))
            used, whole = counts.sum(axis=1), whole.take(slice(None, None, 2))
            share = counts[None, :, 1] / used
            whole = whole.changed(target=share, weight=weights.sum(axis=1), count=None)
        found = np.full((len(COLUMNS), len(model.parameters), len(whole)), np.nan)
        known = ~unknown_rows(encoding, part)[:: part.length // max(len(whole), 1) or 1]
        if len(rows := np.flatnonzero(known & to_host(used > 0))):
            each = [diagnoser.on_block(block.ready()) for block in whole.take(rows).split()]
            found[..., rows] = np.concatenate(each, axis=2)[: len(COLUMNS)]
        return [found]

    parts = matched(data, encoding, notes, labelled=True, **beside)
    with serial_blas, np.errstate(all="ignore"), naming_bad_cells(parts):
        found = np.concatenate(parts.reduce(on_part), axis=2)
    notes.emit(3)
    outputs = {"output": np.repeat(model.outputs, found.shape[2])} if len(found[0]) > 1 else {}
    figures = dict(zip(COLUMNS, found.reshape(len(COLUMNS), -1), strict=True))
    return pl.DataFrame(outputs | figures, nan_to_null=True)
