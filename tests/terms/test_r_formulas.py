"""Random formulas give R's model and R's coefficients, which fixtures/make_r_formulas.py stored."""

import json
import re

import pytest
from numpy.testing import assert_allclose
from problems import ROOT

import slopewise as sw

STORED = json.loads((ROOT / "tests/fixtures/r-formulas.json").read_text())
LOSSES = {"gaussian": "squared", "poisson": "poisson"}


def as_r_names_it(feature):
    """The set of its margins, since R orders those by where each first stands in the formula."""
    return frozenset(map(_margin_in_r, feature.split(":")))


def _margin_in_r(margin):
    margin = re.sub(r"^n=", "factor(n)=", margin)
    margin = re.sub(r"=(true|false)$", lambda found: found[1].upper(), margin)
    margin = re.sub(r"\[(\d)\]$|=(\w+)$", r"\1\2", margin)
    if margin == "flag" or re.fullmatch(r"I\(.*(>|!|%in%).*\)", margin):
        return f"{margin}TRUE"
    return f"I({margin})" if margin.endswith("^2") else margin


@pytest.mark.parametrize("case", STORED["cases"], ids=lambda case: case["formula"])
def test_the_model_is_that_of_r(case):
    table, loss = STORED["tables"][case["table"]], LOSSES[case["family"]]
    model = sw.fit(table, formula=case["formula"], loss=loss, missing="drop", se=None)
    ours = dict(zip(map(as_r_names_it, model.features), model.coef, strict=True))
    if model.has_intercept:
        ours[frozenset(["(Intercept)"])] = model.intercept
    theirs = {
        frozenset(name.split(":")): value for name, value in dict(case["coefficients"]).items()
    }
    assert ours.keys() == theirs.keys()
    assert len(ours) - len(model.redundant) == case["rank"]
    deviance = model.cost * model.rows * (2 if loss == "poisson" else 1)
    assert deviance == pytest.approx(case["deviance"], rel=1e-8)
    dropped = {as_r_names_it(model.features[place]) for place in model.redundant}
    dropped_by_r = {name for name, value in theirs.items() if value is None}
    if dropped != dropped_by_r:  # the model is the same, as its rank and deviance show
        assert all(len(name) > 1 for name in dropped ^ dropped_by_r), "only cells may differ"
        pytest.skip("of a product's cells that repeat each other, R drops another")
    expected = [theirs[name] or 0.0 for name in ours]  # R has NA where slopewise stores 0
    assert_allclose(list(ours.values()), expected, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("case", STORED["cases"][::8], ids=lambda case: case["formula"])
def test_the_models_formula_and_its_file_give_it_again(case, tmp_path):
    table = STORED["tables"][case["table"]]
    options = {"loss": LOSSES[case["family"]], "missing": "drop"}
    model = sw.fit(table, formula=case["formula"], **options)
    assert sw.fit(table, formula=model.formula, **options).cost == pytest.approx(model.cost)
    model.save(tmp_path / "model.json")
    complete = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
    complete = [row for row in complete if None not in row.values()]
    assert_allclose(
        sw.load(tmp_path / "model.json").predict(complete[:9]), model.predict(complete)[:9]
    )
