"""Set INVARIANCE to a count to run more draws, as in `INVARIANCE=5000 make test`."""

import os

import pytest

import slopewise as sw
from invariance.draws import Draw
from invariance.known import FAULTS, Example
from invariance.models import choice
from invariance.outcomes import assert_same, outcome_of

SEEDS = range(int(os.environ.get("INVARIANCE", 100)))
#: Draws that once showed a fault, each with the change that showed it.
MENDED = {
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
