"""The thresholds in `tuning` choose routes, and never answers."""

import pytest
from problems import COMBINATIONS, draw, objective

import slopewise as sw
from slopewise.solve import tuning

NAMES = [name for name in vars(tuning) if name.isupper()]


@pytest.mark.parametrize("shape", [(3000, 6), (30, 70)])
@pytest.mark.parametrize(("loss", "penalty"), COMBINATIONS, ids=str)
def test_the_optimum_is_the_same(loss, penalty, shape, monkeypatch, routes):
    X, y = draw(loss, shape[0], shape[1] if penalty else 6)
    usual = sw.fit(X, y, loss=loss, penalty=penalty, se=None)
    for factor in (0.003, 0.1, 1000):
        with monkeypatch.context() as patch:
            for name in NAMES:
                patch.setattr(tuning, name, max(int(getattr(tuning, name) * factor), 2))
            model = sw.fit(X, y, loss=usual.loss_function(), penalty=penalty, se=None)
        assert objective(model, X, y) == pytest.approx(objective(usual, X, y), rel=2e-8)
    assert len(routes) > 1 or routes == {"least squares"} or shape[0] < 100
