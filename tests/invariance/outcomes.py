"""What a fit gives, and whether two fits give the same."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.testing import assert_allclose

import slopewise as sw
from slopewise.analysis.scoring import Scorer

#: Of the spread of the figures compared. A relative gap of 1e-8 leaves about four digits.
TOLERANCE = 1e-3
#: An error this large is rounding: the loss is flat along that coefficient.
NO_CURVATURE = 1e5
#: The same in any unit that a column is given here.
FLAT_ERROR = 1e10
#: The targets' noise is about 1, so bands that are all far narrower than this are rounding.
LEAST_BAND = 0.05


class Outcome(NamedTuple):
    model: sw.Model
    predictions: np.ndarray | None
    #: The standard error of each row's score, and the width of its prediction's confidence band.
    #: Unlike the errors of the coefficients, no change of coordinates alters them.
    errors: np.ndarray | None
    bands: np.ndarray | None


def outcome_of(case):
    """The `InputError` itself if the fit is refused."""
    try:
        model = case.afterwards(sw.fit(case.for_fitting(case.table), **case.options))
    except sw.InputError as error:
        return error
    data = case.for_predicting(case.scored)
    predictions = errors = bands = None
    with suppress(sw.InputError):  # as a strict model does, for a level of rows without weight
        predictions = model.predict_proba(data) if model.classes else model.predict(data)
    with suppress(sw.InputError):  # there may be no standard errors
        low, high = model.predict_interval(data, kind="mean")
        bands, errors = high - low, score_errors(model, data)
    return Outcome(model, predictions, errors, bands)


def score_errors(model, data):
    """‖R'x‖, where RR' is the covariance. Each column of R is scored as if it were a model."""
    roots, each = model.inference.covariance_root, []
    for root in roots:
        scorer = Scorer(model.encoding, root.T, model.loss_function(), None)
        each.append(np.linalg.norm(scorer.apply(data, np.transpose) - offsets(model, data), axis=1))
    return np.transpose(each)


def offsets(model, data):
    nothing = Scorer(model.encoding, 0 * model.parameters[:1], model.loss_function(), None)
    return nothing.apply(data, np.transpose)


def assert_same(found, expected, case, tolerance=TOLERANCE):
    def assert_close(ours, theirs, what, least_size=0.0):
        size = np.nanmax(np.abs(theirs), initial=least_size)
        assert_allclose(ours, theirs, tolerance, tolerance * size / 10, err_msg=what)

    if isinstance(found, Exception) or isinstance(expected, Exception):
        assert type(found) is type(expected), f"refusal: {found!s:.300} against {expected!s:.300}"
        return
    ours, theirs = found.model, expected.model
    assert ours.targets == theirs.targets, "targets"
    assert ours.rows == theirs.rows, "rows"
    assert ours.status == theirs.status, "status"
    assert (found.predictions is None) == (expected.predictions is None), "refusal to predict"
    if theirs.status == "separated":  # there is no optimum, but the cost has its infimum
        assert_allclose(ours.cost, theirs.cost, 0.05, 0.01, err_msg="cost")
        return
    assert_allclose(ours.cost, theirs.cost, tolerance, 1e-9, err_msg="cost")
    if not theirs.loss_function().smooth:
        return  # a quantile may lie anywhere between two rows
    rows = identified_rows(expected, case)
    if expected.predictions is not None:
        assert_close(found.predictions[rows], expected.predictions[rows], "predictions")
    if theirs.loss == "huber" and theirs.inference and (theirs.std_err > FLAT_ERROR).any():
        return  # the rounding in that error spreads to the others
    if case.same_errors:
        assert (found.bands is None) == (expected.bands is None), "refusal of a band"
    with_errors = case.same_errors and expected.bands is not None
    if with_errors:
        assert_close(found.errors[rows], expected.errors[rows], "errors of the scores")
    if case.same_coefficients and theirs.inference:
        assert_same_coefficients(ours, theirs, tolerance)
    if theirs.test_metrics and not theirs.redundant:
        key = "log_loss" if theirs.classes else "rmse"
        assert_close(ours.test_metrics[key], theirs.test_metrics[key], "held-out score")
    if with_errors:
        assert_close(found.bands[rows], expected.bands[rows], "bands", LEAST_BAND)


def identified_rows(outcome, case):
    """Where the training rows leave some coefficient free, only their own predictions are fixed.
    Under Huber's loss, that is true only of the rows where the loss is curved."""
    model, frame = outcome.model, case.scored
    lasso = bool(model.penalty and model.penalty.l1_ratio == 1)
    huber = model.loss == "huber" and outcome.predictions is not None
    if not (model.redundant or lasso or huber or len(model.encoding.absorbed) > 1):
        return np.ones(len(frame), bool)
    if isinstance(case.options.get("test"), float):
        return np.zeros(len(frame), bool)
    complete = frame.drop(columns="empty", errors="ignore").notna().all(axis=1)
    weighted = (frame[frame.columns.intersection(["weight", "repeats"])] > 0).all(axis=1)
    rows = (complete & weighted).to_numpy(bool)
    if huber:
        residuals = frame.y.to_numpy(float) - outcome.predictions
        rows = rows & (np.abs(residuals) < 0.99 * model.loss_parameters[0])
    return rows


def assert_same_coefficients(found, expected, tolerance):
    """Of those that have standard errors: the others depend on which column is dropped."""
    keys = ["output", "term"] if len(expected.outputs) > 1 else ["term"]
    measured = pl.col("std_error") < NO_CURVATURE
    ours, theirs = (model.table().filter(measured).sort(keys) for model in (found, expected))
    assert ours[keys].equals(theirs[keys]), "which coefficients have errors"
    errors = theirs["std_error"].to_numpy()
    assert_allclose(ours["std_error"], errors, tolerance, 1e-12, err_msg="standard errors")
    shifts = np.abs(ours["estimate"].to_numpy() - theirs["estimate"].to_numpy())
    assert (shifts <= 10 * tolerance * errors + 1e-9).all(), "coefficients"
