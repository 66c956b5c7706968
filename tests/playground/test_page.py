"""The playground in a real browser, whose numbers must be those of `fit`."""

import os
import re
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from playwright.sync_api import sync_playwright
from problems import PENGUINS, draw

import slopewise as sw

LINE = np.array([[1.0], [2], [3]]), np.array([2, 2.5, 3.5])
CASES = {
    "line": LINE,
    "many rows": draw("squared", 90, 1),
    "curve": draw("logistic", 60, 1),
    "boundary": draw("logistic", 60, 2),
    "separable": (np.array([[1.0, 2], [2, 3], [3, 1], [4, 3], [5, 3], [6, 2]]), np.arange(6) // 3),
}


@pytest.fixture(scope="module")
def browser():
    if not (shutil.which("chromium") or os.environ.get("CI")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def opened(browser, tmp_path):
    context, problems = browser.new_context(offline=True), []

    def opened(*given, **named):
        sw.explore(*given, path=tmp_path / "page.html", **named)
        assert (tmp_path / "page.html").stat().st_size < 3e6
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", problems.append)
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield opened
    context.close()
    assert not problems


def as_shown(page, X, y):
    """Runs the line of code that the page shows."""
    return eval(page.inner_text("#code"), {"sw": sw, "X": X, "y": y})


@pytest.mark.parametrize("case", CASES)
def test_every_control_gives_the_numbers_of_fit(case, opened):
    page, seen = opened(*CASES[case]), set()
    moves = [("#rate", 4), ("#epoch", 25), ("optimizer", 1), ("batch", 1), ("start", 1)]
    moves += [("columns", 1), ("optimizer", 2), ("#rate", 3), ("batch", 2), ("optimizer", 0)]
    for control, value in moves:
        if control.startswith("#"):
            page.fill(control, str(value))
        else:
            page.check(f"[name={control}][value='{value}']")
        model = as_shown(page, *CASES[case])
        shown = [
            float(one)
            for name in ("w", "b", "cost")
            for one in page.inner_text(f"#{name}").split(",")
        ]
        assert_allclose(shown, [*model.coef, model.intercept, model.cost], 1e-4, 1e-7)
        seen |= {(view, page.inner_html(view)) for view in ("#data", "#map", "#curve")}
    assert len(seen) >= 3 * len(moves) - 2  # each move redraws the views


@pytest.mark.parametrize("optimizer", [0, 1])
@pytest.mark.parametrize("case", ["line", "many rows"])
def test_the_mark_parts_the_rates_that_diverge(case, optimizer, opened):
    page = opened(*CASES[case])
    page.check(f"[name=optimizer][value='{optimizer}']")
    page.press("#epoch", "End")
    limit = float(page.inner_text("#mark").split()[-1])
    while float(page.inner_text("#rate-shown")) < limit:
        page.press("#rate", "ArrowRight")
    assert float(page.inner_text("#rate-shown")) < 1.03 * limit
    assert "diverges" in page.inner_text("#verdict")
    with pytest.raises(sw.DivergenceError):
        as_shown(page, *CASES[case])
    page.press("#rate", "ArrowLeft")
    assert "diverges" not in page.inner_text("#verdict")
    assert as_shown(page, *CASES[case]).cost < np.var(CASES[case][1])


def test_the_epochs_that_it_says_a_rate_needs(opened):
    page = opened(*LINE)
    for place in (4, 12):
        page.fill("#rate", str(place))
        needed = int(
            next(
                w
                for w in page.inner_text("#verdict").replace(",", "").rstrip(".").split()
                if w.isdigit()
            )
        )
        descent = sw.Descent(lr=float(page.inner_text("#rate-shown")), epochs=2 * needed)
        model = sw.fit(*LINE, solver=descent)
        first = np.argmax(model.history.cost - model.optimum.cost < 1e-4 * LINE[1].var())
        assert first == pytest.approx(needed, rel=0.1)


def test_names_stay_text_at_phone_width(opened):
    name = "</script><img src=x onerror=alert(1)>{{ 7 * 7 }}" + "w" * 90
    X, y = draw("logistic", 5000, 1)
    page = opened({name: X[:, 0], "y": np.where(y, "<b>yes", "no")})
    page.set_viewport_size({"width": 360, "height": 700})
    assert name in page.inner_text("h1")
    assert "A sample of 200 of the 5,000 rows" in page.inner_text("#key")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_it_plays_inside_a_notebooks_frame(browser):
    page = browser.new_page()
    page.set_content(sw.explore(*LINE)._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("#play").press("Enter")
    frame.locator("#epoch-shown", has_text=re.compile("[3-9][0-9]")).wait_for()
    assert frame.locator("#play").inner_text() == "Pause"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"target": "body_mass_g"},
            r'Choose among "bill_length_mm".*features=\[.bill_length_mm.\]',
        ),
        ({"target": "sex", "features": "island"}, "number columns"),
        ({"target": "species"}, "two classes"),
    ],
)
def test_data_that_it_cannot_show(options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.explore(PENGUINS, **options)


def test_the_command(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("explore")
    assert (tmp_path / "playground.html").read_text("utf-8") == sw.explore(
        {"x": [1, 2, 3], "y": LINE[1]}
    ).html
    assert '--features "bill_length_mm"' in run("explore", PENGUINS, status=2).err
