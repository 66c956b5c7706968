import numpy as np
from problems import PENGUINS, draw
from rich.cells import cell_len

import slopewise as sw


def test_the_summary_has_the_verdict_the_estimates_and_the_notes():
    model = sw.fit(PENGUINS, target="sex")
    text = model.summary()
    for part in (
        "Logistic regression of sex",
        "Converged",
        "odds ratio",
        "log-odds of male against female",
        "Left out 11 rows",
    ):
        assert part in text
    assert f"{model.coef[2]:.6g}" in text
    assert repr(text) == str(text)


def test_names_stay_text_and_columns_line_up():
    X, y = draw("squared", width=4)
    summary = sw.fit(
        dict(zip(["<script>", "[red]x", "기온", "\x1b[2J"], X.T, strict=True)), y
    ).summary()
    assert "[red]x" in summary
    assert "\x1b" not in summary
    assert "<script>" not in summary._repr_html_()
    assert len({cell_len(line) for line in summary.sections[1].body()[3:]}) == 1


def test_a_wide_model_shows_its_largest_effects():
    X, _ = draw("squared", 500, 400)
    summary = sw.fit(X, X[:, 399] + np.sin(range(500)), penalty=sw.Ridge(1)).summary()
    assert "x400" in summary
    assert "300 of 400 are shown" in summary
