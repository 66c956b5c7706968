"""Set INVARIANCE to a count to run more draws, as in `INVARIANCE=5000 make test`."""

import os

import pytest

import slopewise as sw
from invariance.draws import Draw
from invariance.known import FAULTS, Example
from invariance.models import choice
from invariance.outcomes import NO_CURVATURE, assert_same, outcome_of

SEEDS = range(int(os.environ.get("INVARIANCE", 100)))
#: Draws that once showed a fault, each with the change that showed it.
MENDED = {
    "a constant text column ended the process": Example(4, "saved", choice(y="numbers")),
    "a wide JSON file lost the order of its keys": Example(1, "file", choice(y="numbers")),
    "a constant column kept a lasso's fold from converging": Example(
        728,
        "saved",
        choice(
            y="counts",
            loss=sw.Tweedie(1.4),
            absorb=["firm", "town"],
            penalty=sw.Lasso("cv"),
            folds=3,
        ),
    ),
    "a lasso beside absorbed levels dropped a column": Example(
        174,
        "baseline",
        choice(
            y="numbers",
            loss=sw.Huber(1.0),
            absorb=["firm", "town"],
            penalty=sw.Lasso("cv"),
            folds=3,
        ),
    ),
    "Huber's scale ignored counts": Example(
        691,
        "counts",
        choice(
            y="numbers",
            loss="huber",
            formula="y ~ b + curve(income) | town:h",
            weights="weight",
            counts="repeats",
        ),
    ),
    "Huber's scale came from any one of many median fits": Example(
        1381,
        "counts",
        choice(
            y="numbers",
            loss="huber",
            formula="y ~ a + income | firm + town",
            counts="repeats",
            missing="fill",
        ),
    ),
    "a far column beside a curve lost its digits": Example(
        6, "origin", choice(y="positive", target="log(y)", terms="curve(income):pool(h)", se=None)
    ),
    "eliminated levels gave smoothness only a diagonal": Example(
        267, "eliminated", choice(y="counts", loss="poisson", terms="auto", test=0.25)
    ),
    "a cross-validated ridge's alphas depended on its route": Example(
        661, "eliminated", choice(y="numbers", terms="a:b", penalty=sw.Ridge("cv"), se="robust")
    ),
}


@pytest.mark.parametrize("seed", SEEDS)
def test_the_model_does_not_depend_on_how_the_data_is_presented(seed, tmp_path):
    draw = Draw.of(seed)
    expected = outcome_of(draw.case)
    faults = [draw.check(change, expected, tmp_path) for change in draw.changes]
    if any(faults):
        pytest.xfail(next(filter(None, faults)).reason)


@pytest.mark.parametrize("fault", MENDED)
def test_a_mended_fault_stays_mended(fault, tmp_path):
    seed, change, model = MENDED[fault]
    draw = Draw.of(seed, model)
    draw.check(change, outcome_of(draw.case), tmp_path)


@pytest.mark.xfail(strict=True, raises=AssertionError)
@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.reason[:40])
def test_a_known_fault_is_still_there(fault, tmp_path):
    seed, change, model = fault.example
    draw = Draw.of(seed, model)
    case, found = draw.changed(change, tmp_path)
    assert_same(found, outcome_of(draw.case), case)


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="Its band has no width.")
def test_a_level_of_one_repeated_row_has_no_band():
    model = choice(y="positive", loss="gamma", formula="y ~ income * g", counts="repeats")
    bands = outcome_of(Draw.of(87, model).case).bands
    assert not (bands < 1e-5).any()


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="Its error is huge, and not NaN.")
def test_a_level_without_curvature_has_no_error():
    model = choice(y="numbers", loss=sw.Huber(1.0), intercept=False, cluster="town:h")
    assert not (outcome_of(Draw.of(336, model).case).model.std_err > NO_CURVATURE).any()
