"""The playground in a real browser. `PLAYGROUND_TABLES=30` tries that many random tables."""

import contextlib
import io
import os
import re
import shutil
from decimal import Decimal, localcontext
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from playground.tables import random_table
from playwright.sync_api import sync_playwright
from problems import PENGUINS

import slopewise as sw

LINE = {"x": [1, 2, 3], "y": [2, 2.5, 3.5]}
SEEDS = range(int(os.environ.get("PLAYGROUND_TABLES", 3)))
SCREENS = {"phone": (375, 667), "laptop": (1366, 768), "projector": (1920, 1080)}
#: The longest run that a test makes to check a promise.
MAX_EPOCHS = 6000

CHOOSE = """(controls) => {
  for (const [name, value] of Object.entries(controls)) {
    const slider = document.querySelector(`input#${name}`);
    if (slider) slider.value = Math.round(value * slider.max);
    const buttons = document.getElementsByName(name);
    const input = slider ?? buttons[value % buttons.length];
    input.checked = true;
    for (const kind of ["input", "change"]) input.dispatchEvent(new Event(kind, { bubbles: true }));
  }
  const ids = ["w", "b", "cost", "verdict", "code", "mark", "changed", "rate-shown", "epoch-shown",
    "data-where", "map-where"];
  const shown = Object.fromEntries(ids.map((id) => [id, document.getElementById(id).textContent]));
  return { ...shown, marked: !document.getElementById("mark").hidden };
}"""

MISPLACED_LABELS = """() => {
  const faults = [];
  for (const svg of document.querySelectorAll("#views svg")) {
    const frame = svg.getBoundingClientRect();
    const labels = [...svg.querySelectorAll("text")];
    if (labels.length < 6) faults.push(`${svg.id} has too few labels`);
    labels.forEach((label, i) => {
      const a = label.getBoundingClientRect();
      const text = label.textContent;
      const out = [frame.left - a.left, a.right - frame.right, frame.top - a.top];
      if (Math.max(...out, a.bottom - frame.bottom) > 0) faults.push(`${text} is cut off`);
      if (/NaN|Infinity|undefined/.test(text)) faults.push(text);
      for (const other of labels.slice(0, i)) {
        const b = other.getBoundingClientRect();
        if (a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom)
          faults.push(`${text} overlaps ${other.textContent}`);
      }
    });
  }
  if (document.getElementById("mark").getBoundingClientRect().left < 0) faults.push("the mark");
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page is too wide");
  return faults;
}"""


@cache
def playground_of(seed):
    return sw.explore(LINE if seed is None else random_table(seed))


@pytest.fixture(scope="module")
def browser():
    if not (shutil.which("chromium") or os.environ.get("CI")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        # Without a GPU, Chromium would emulate one, which costs more than the tests themselves.
        flags = ["--disable-gpu", "--disable-software-rasterizer"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def tab(browser):
    """One for all tests, since each new tab starts a process. Also, what it has complained of."""
    page, problems = browser.new_page(offline=True), []
    page.on("pageerror", problems.append)
    page.on("console", problems.append)
    return page, problems


@pytest.fixture
def opened(tab, tmp_path):
    page, problems = tab
    problems.clear()

    def opened(playground):
        playground.save(tmp_path / "page.html")
        assert (tmp_path / "page.html").stat().st_size < 4e6
        page.goto((tmp_path / "page.html").as_uri())
        page.add_style_tag(content="body { opacity: 0 }")  # lays it out, but saves painting it
        return page

    yield opened
    assert not problems


@pytest.fixture
def short_runs(monkeypatch):
    """For tests that are not about the runs, which take most of the time to build a page."""
    monkeypatch.setattr("slopewise.playground.runs.MAX_UPDATES", 100)


def choose(page, **controls):
    """Sets switches by number and sliders by share, and returns what the page then shows."""
    return page.evaluate(CHOOSE, controls)


def executed(code):
    names = {}
    with contextlib.redirect_stdout(io.StringIO()):
        exec(code, names)
    return names


def number(text):
    return float(text.replace(",", ""))


def excess_by_matrix_power(X, y, descent, epochs):
    """The excess cost of least squares after some epochs, in 120 digits."""
    with localcontext(prec=120):
        exact = np.vectorize(lambda value: Decimal(float(value)), otypes=[object])
        x, y = exact(X[:, 0]), exact(y)
        lr, momentum = Decimal(descent.lr), Decimal(descent.momentum)
        slope = ((x - x.mean()) * y).sum() / ((x - x.mean()) ** 2).sum()
        best = np.array([slope, y.mean() - slope * x.mean()])
        gram = np.array([[(x * x).mean(), x.mean()], [x.mean(), Decimal(1)]])
        identity = exact(np.eye(2))
        step = np.block(
            [
                [(1 + momentum) * identity - 2 * lr * gram, -momentum * identity],
                [identity, 0 * identity],
            ]
        )
        away = exact(np.hstack(descent.init)) - best
        away = (np.linalg.matrix_power(step, int(epochs)) @ np.tile(away, 2))[:2]
        return float(away @ gram @ away)


def check_promise(names, verdict):
    """Returns whether there was a number of epochs that could be checked."""
    promise = re.search(
        r"(needs about|(?:reaches|comes close) .* at epoch) ([\d,]+(?:\.\d+)?(?:e\d+)?)", verdict
    )
    if not promise:
        return False
    X, y, descent, model = (names[name] for name in ("X", "y", "descent", "model"))
    epochs, goal = number(promise[2]), 1e-4 * model.optimum.null
    if promise[1] == "needs about" and model.loss == "squared":
        sooner, later = (excess_by_matrix_power(X, y, descent, k * epochs) for k in (0.9, 1.1))
        assert sooner > goal > later
        return True
    if epochs > MAX_EPOCHS:
        return False
    length = int(1.2 * epochs if promise[1] == "needs about" else epochs)
    longer = sw.Descent(**vars(descent) | {"epochs": length})
    excess = sw.fit(X, y, loss=model.loss, solver=longer).history.cost - model.optimum.cost
    assert excess[-1] <= goal
    before = int(epochs / 1.2 if promise[1] == "needs about" else epochs - 1)
    assert before < 0 or excess[before] > goal
    return True


@pytest.mark.parametrize("seed", SEEDS)
def test_the_page_is_true_of_a_random_table(seed, opened):
    page, rng = opened(playground_of(seed)), np.random.default_rng(seed)
    opening = choose(page)
    assert page.locator("#here").count() == 1
    assert not opening["data-where"]
    assert len(page.get_attribute("#path", "d").split("L")) > 5

    states = [{}, {"columns": 1, "rate": 0.3}, {"rate": 0.1, "optimizer": 1}, {"rate": 0.55}]
    for _ in range(int(os.environ.get("PLAYGROUND_STATES", 15))):
        switches = {
            name: int(rng.integers(6)) for name in ("optimizer", "batch", "start", "columns")
        }
        states.append(switches | {"rate": rng.random() ** 0.5, "epoch": min(1.1 * rng.random(), 1)})
    promises = 0
    for count, state in enumerate(states):
        width, height = list(SCREENS.values())[count * 3 // len(states)]
        page.set_viewport_size({"width": width, "height": height})
        shown = choose(page, **state)
        assert page.evaluate(MISPLACED_LABELS) == []
        assert page.locator("#here").count() or "The run is off the chart" in shown["map-where"]

        names = executed(shown["code"])
        model, X = names["model"], names["X"]
        assert (model.status == "diverged") == ("has diverged" in shown["verdict"]), shown[
            "verdict"
        ]
        assert model.optimum.kind == "optimum" or "reach" not in shown["verdict"]
        assert names["descent"].lr == number(shown["rate-shown"])
        # Weights that are zero but for rounding are compared by their part in the scores.
        reach = np.sqrt(np.append((X * X).mean(axis=0), 1) / model.optimum.null)
        weights = np.array([*shown["w"].split(","), shown["b"]], float)
        assert_allclose(weights * reach, np.append(model.coef, model.intercept) * reach, 2e-5, 1e-9)
        assert_allclose(float(shown["cost"]), model.cost, 1e-4, 1e-9 * model.optimum.null)
        promises += check_promise(names, shown["verdict"])
    assert promises


@pytest.mark.parametrize("seed", SEEDS)
def test_the_mark_is_true_of_the_runs(seed, opened):
    page = opened(playground_of(seed))
    for optimizer in (0, 1):
        shown = choose(page, optimizer=optimizer, rate=1)
        if not shown["marked"]:
            continue
        mark, top = float(shown["mark"].split()[-1]), int(page.get_attribute("#rate", "max"))
        for place in range(top, 0, -1):
            shown = choose(page, rate=place / top, epoch=1)
            above = number(shown["rate-shown"]) > mark
            assert ("has diverged" in shown["verdict"]) == (above and "stable" in shown["mark"])
            if not above:
                break
        costs = executed(shown["code"])["model"].history.cost
        assert "stable" in shown["mark"] or (np.diff(costs) <= 1e-12).all()


def test_a_diverging_path_is_cut_at_the_frame_and_keeps_its_direction(opened):
    page = opened(playground_of(None))
    model = executed(choose(page, rate=1, epoch=1)["code"])["model"]
    corners = np.array(
        re.findall(r"(-?[\d.]+),(-?[\d.]+)", page.get_attribute("#path", "d")), float
    )
    low, high = page.evaluate("current.space.frames[current.frame].window[0]")
    bottom, top = page.evaluate("current.space.frames[current.frame].window[1]")
    across, down = corners[1] - corners[0]
    b, w = model.history.parameters[1, 0]
    assert -down * (top - bottom) / (across * (high - low)) == pytest.approx(b / w, rel=0.01)
    assert "The run is off the chart" in page.inner_text("#map-where")


def test_a_switch_changes_one_thing_or_says_what_else_moved(opened):
    page = opened(playground_of(None))
    before = choose(page, epoch=1)
    after = choose(page, optimizer=1)
    assert (after["rate-shown"], after["changed"]) == (before["rate-shown"], "")
    assert page.locator("#map .previous").count() == page.locator("#curve .previous").count() == 1
    assert "The epoch moved from 1,000 to 600" in choose(page, batch=2)["changed"]
    assert choose(page, batch=0)["epoch-shown"] == "1,000"
    choose(page, rate=0)
    assert "The rate moved" in choose(page, optimizer=2)["changed"]


def test_after_back_the_controls_and_the_charts_agree(opened):
    page = opened(playground_of(None))
    page.check("[name=optimizer][value='2']")
    page.fill("#rate", "3")
    page.goto("about:blank")
    page.go_back()
    shown = choose(page)
    assert page.is_checked("[name=optimizer][value='2']") == ("adam" in shown["code"])
    page.dispatch_event("#rate", "input")
    assert choose(page) == shown


def test_it_fits_a_phone_and_fills_a_projector(opened):
    page = opened(playground_of(2))
    page.set_viewport_size({"width": 375, "height": 667})
    verdict = page.locator("#verdict").bounding_box()
    assert verdict["y"] + verdict["height"] < 667
    assert page.locator("#classes span").all_inner_texts() == ["● 불합격", "● 합격"]
    page.set_viewport_size({"width": 1920, "height": 1080})
    chart = page.locator("#curve").bounding_box()
    assert chart["width"] > 550
    assert chart["y"] + chart["height"] < 1080


def test_names_stay_text_in_the_page_and_in_its_program(opened, short_runs):
    name = "</script><img src=x onerror=alert(1)>{{ 7 * 7 }}\nraise SystemExit\r" + "w" * 90
    page = opened(sw.explore({name: [1, 2, 3, 4], "y": ["<b>yes", "no\n1/0", "<b>yes", "no\n1/0"]}))
    page.set_viewport_size({"width": 360, "height": 700})
    assert name[:45] in page.inner_text("h1")
    assert page.evaluate(MISPLACED_LABELS) == []
    assert executed(page.inner_text("#code"))["model"].rows == 4


def test_it_plays_inside_a_notebooks_frame(tab):
    page, _ = tab
    page.goto("about:blank")
    page.set_content(playground_of(None)._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("#play").press("Enter")
    frame.locator("#epoch-shown", has_text=re.compile("2[3-9]|[3-9][0-9]")).wait_for()
    assert frame.locator("#play").inner_text() == "Pause"
    frame.locator("#play").press("Enter")
    assert frame.locator("#play").inner_text() == "Play"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"target": "body_mass_g"},
            r'Choose among "bill_length_mm".*features=\[.bill_length_mm.\]',
        ),
        ({"target": "sex", "features": "island"}, "number columns"),
        ({"target": "species"}, "two classes"),
        ({"target": "species", "loss": "logistic"}, r'"Gentoo"\. Correct the table'),
    ],
)
def test_data_that_it_cannot_show(options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.explore(PENGUINS, **options)


@pytest.mark.parametrize(
    ("data", "y", "message"),
    [
        ([1, 2, 3, 4, 5, 6], list("aabbcc"), r"two classes, or pass another y\.$"),
        ([1, 2, 3], [[1, 2], [3, 5], [4, 4]], "Pass just one"),
        ([1, 1, 1], [3, 5, 6], '"x" has one value in its 3 rows'),
        ({"town": list("xyzxyz")}, [1, 2, 3, 4, 5, 7], "Add a column of numbers"),
    ],
)
def test_its_remedies_suit_a_target_that_was_passed_as_values(data, y, message):
    with pytest.raises(sw.InputError, match=message):
        sw.explore(data, y)


def test_the_command(run, write, tmp_path, monkeypatch, short_runs):
    monkeypatch.chdir(tmp_path)
    run("explore")
    assert (tmp_path / "playground.html").read_text("utf-8") == sw.explore(LINE).html
    assert '--features "bill_length_mm"' in run("explore", PENGUINS, status=2).err
    rows = "".join(f"{k},{k * k}\n" for k in range(100))
    advice = run("explore", write(f"x,y\n{rows}oops,3\n"), status=2).err
    assert '--na "oops"' in advice
    assert "--categorical" not in advice


def test_badly_scaled_columns_are_sent_to_standardising_which_shows_its_gain(opened):
    rng = np.random.default_rng(5)
    area = rng.uniform(30, 160, 40)
    page = opened(sw.explore(area, 2e8 + 9e6 * area + rng.normal(0, 8e7, 40)))
    opening = choose(page)
    assert "Try standardised columns" in opening["verdict"]
    standardised = choose(page, columns=1)
    assert re.fullmatch(r"This run reaches the optimum at epoch \d\d\.", standardised["verdict"])
    assert "The rate moved" in standardised["changed"]
    assert choose(page, columns=0) == opening

    noisy = choose(page, optimizer=1, batch=2, rate=0.25, epoch=1)
    assert "is stuck" in noisy["verdict"]
    assert "very different scale" in executed(noisy["code"])["model"].notes[0]
    assert "and stays there" in page.inner_text("#key")
    assert page.evaluate("getComputedStyle($('title')).wordBreak") == "keep-all"
