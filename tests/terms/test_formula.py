import contextlib

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import slopewise as sw


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(
        rng.uniform(1, 3, (300, 5)), columns=["a", "b", "odd`: name", "c.d", "y"]
    )
    return numbers.assign(g=rng.choice(list("uvw"), 300), n=rng.integers(0, 3, 300))


@pytest.mark.parametrize(
    ("formula", "peer"),
    [
        ("y ~ a*b*g - a:b:g", None),
        ("y~(a+b+g)^2", "y ~ (a + b + g)**2"),
        ("y ~ g + g:a - 1", None),
        ("y ~ 0 + a + b", None),
        ("y ~ 1", None),
        ("y ~ (a + b):g", None),
        ("y ~ a + a^2 + I(a^3)", "y ~ a + I(a**2) + I(a**3)"),
        ("y ~ log1p(a) + log(b)^2 + factor(n):a", "y ~ np.log1p(a) + I(np.log(b)**2) + C(n):a"),
        ("y ~ . - c.d - `odd``: name` - g", "y ~ a + b + n"),
        ("y ~ a + offset(log(b))", "I(y - np.log(b)) ~ a"),
    ],
)
def test_agreement_with_patsy(table, formula, peer):
    model, expected = sw.fit(table, formula=formula), smf.ols(peer or formula, table).fit()
    assert model.cost == pytest.approx(expected.ssr / 300)
    assert len(model.features) + model.has_intercept == len(expected.params)


def test_a_models_formula_gives_it_again(table):
    model = sw.fit(table, target="log1p(y)", terms=["g:c.d", "log(odd`: name)^2"])
    again = sw.fit(table, formula=model.formula)
    assert_allclose(again.predict(table), model.predict(table))
    assert_allclose(np.log1p(model.predict(table)).mean(), np.log1p(table.y).mean())


def test_calendar_terms(tmp_path):
    when = pd.Series(pd.date_range("1968-11-01", periods=900, freq="31h"))
    parts = when.dt
    y = (
        2.0 * (parts.month == 3)
        + 3 * (parts.weekday == 5)
        + 5 * (parts.hour == 7)
        + (parts.year == 1970)
    )
    table = pd.DataFrame({"when": when, "y": y})
    table.to_csv(tmp_path / "t.csv", index=False)
    formula = "y ~ year(when) + month(when) + weekday(when) + hour(when)"
    sw.fit(tmp_path / "t.csv", formula=formula).save(tmp_path / "m.json")
    model = sw.load(tmp_path / "m.json")
    found = {
        name: round(w, 6)
        for name, w in zip(model.features, model.coef, strict=True)
        if abs(w) > 1e-8
    }
    assert found == {
        "year(when)=1970": 1,
        "month(when)=Mar": 2,
        "weekday(when)=Sat": 3,
        "hour(when)=7": 5,
    }
    assert_allclose(model.predict(table[["when"]]), y, atol=1e-9)
    assert model.formula == formula


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ aa", 'no column "aa". Did you mean "a"'),
        ("y ~ odd name", "backticks"),
        ("y a", "looks like"),
        ("y ~ a +", "A name is expected at the end"),
        ("y ~ (a + b", r'"\)" is expected'),
        ("y ~ sqroot(a)", 'no function "sqroot".* sqrt, '),
        ("y ~ I(1 < a < 2)", "chains two comparisons"),
        ('y ~ I(a == "1.1")', "is a label"),
        ("n/(n + a) ~ b", "successes out of"),
        ("y ~ a | .", "Only columns"),
        ("y ~ splines::ns(a)", 'without "splines::"'),
        ("y ~ s(a)", r"Write curve\(x\)"),
        ("y ~ a + (1 | g)", r"write pool\(g\)"),
        ("y ~ a | b ~ n", "Instruments"),
        ("y ~ a > 2", r"Write I\(a > 2\)"),
        ("y ~ a/1000", r"write I\(a/1000\)"),
        ("y ~ sqrt(a, 2)", "takes one value"),
        ("y ~ sqrt(a - 2)", "not a finite number"),
        ("y ~ I(g + 1)", "holds text"),
        ("y ~ poly(n, 3)", "more distinct values"),
        ("y ~ log(curve(a))", "cannot stand inside"),
        ("month(a) ~ b", "cannot be a target"),
        ("y ~ a | a*b*g*n*c.d*`odd``: name`", "fixed effects, which is the limit"),
        ("y ~ a^0.5", "whole number"),
        ("y ~ month(a)", "needs dates"),
        ("y ~ y + a", "cannot also be"),
        ("y ~ __import__('os')", "no function"),
        ("y ~ " + "(" * 500 + "a" + ")" * 500, "deep"),
    ],
)
def test_a_bad_formula(table, formula, message):
    with pytest.raises(sw.InputError, match=message):
        sw.fit(table, formula=formula)


def test_any_text_gives_a_model_or_a_refusal(table):
    rng, fitted = np.random.default_rng(0), 0
    words = [*"aabbggn++::*-()^210.|`~/, ", "log(", "I(", "factor(", "offset(", "curve(", "pool("]
    words += ["poly(", "scale(", "sqrt(", "month(", "==", ">", "&", "!", "%in%", "'u'", "[", "="]
    for _ in range(4000):
        with contextlib.suppress(sw.InputError):
            formula = "y ~ " + "".join(rng.choice(words, rng.integers(1, 8)))
            fitted += np.isfinite(sw.fit(table, formula=formula, se=None).cost)
    assert fitted > 100
