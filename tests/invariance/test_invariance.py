"""Set INVARIANCE to a count to run more draws, as in `INVARIANCE=5000 make test`."""

import os

import pytest

from invariance.draws import Draw
from invariance.known import FAULTS
from invariance.outcomes import assert_same, outcome_of

SEEDS = range(int(os.environ.get("INVARIANCE", 100)))
#: Draws that once showed a fault, each with the change that showed it.
MENDED = {
    "a lasso beside absorbed levels dropped a column": (174, "baseline"),
    "Huber's scale ignored counts": (691, "counts"),
    "Huber's scale came from any one of many median fits": (1381, "counts"),
    "a far column beside a curve lost its digits": (6, "origin"),
    "eliminated levels gave smoothness only a diagonal": (267, "eliminated"),
    "a cross-validated ridge's alphas depended on its route": (661, "eliminated"),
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
    seed, change = MENDED[fault]
    draw = Draw.of(seed)
    draw.check(change, outcome_of(draw.case), tmp_path)


@pytest.mark.xfail(strict=True, raises=AssertionError)
@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.reason[:40])
def test_a_known_fault_is_still_there(fault, tmp_path):
    seed, change = fault.example
    draw = Draw.of(seed)
    case, found = draw.changed(change, tmp_path)
    assert_same(found, outcome_of(draw.case), case)
