import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import LOSSES, draw

import slopewise as sw


@pytest.mark.parametrize("loss", LOSSES, ids=str)
@pytest.mark.parametrize(("standardize", "intercept"), [(True, True), (False, True), (True, False)])
def test_the_narrow_problem_has_the_wide_ones_answer(loss, standardize, intercept, monkeypatch):
    X, y = draw(loss, 31, 80)
    X[:, 0], X[:, 1] = 5, X[:, 1] + 1e6 * intercept
    options = {
        "loss": loss,
        "penalty": sw.Ridge(2, standardize=standardize),
        "intercept": intercept,
    }
    narrow = sw.fit(X, y, weights=np.arange(31) % 3 + 1, **options)
    monkeypatch.setattr("slopewise.solve.tuning.ROW_SPACE_ROWS", 0)
    wide = sw.fit(X, y, weights=np.arange(31) % 3 + 1, **options)
    assert_allclose(narrow.coef, wide.coef, atol=1e-6)
    assert narrow.cost == pytest.approx(wide.cost, rel=1e-6, abs=1e-9)
