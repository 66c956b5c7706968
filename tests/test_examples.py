"""Each exercise's script, and the figures that it must give."""

import re
import runpy

import nbclient
import nbformat
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from problems import ROOT, SHARED, needs_shared

import slopewise as sw


@pytest.fixture
def exercise(tmp_path, monkeypatch, capsys):
    def run(number, picture=None):
        monkeypatch.chdir(tmp_path)
        (script,) = (ROOT / "examples").glob(f"{number:02}_*.py")
        names = runpy.run_path(str(script))
        assert not picture or (tmp_path / picture).stat().st_size > 5000
        pyplot.close("all")
        return names, capsys.readouterr().out

    return run


def test_a_line(exercise):
    names, printed = exercise(1, "line.gif")
    model, history = names["model"], names["model"].history
    assert_allclose(
        [history.cost[0], *history.coef[1], history.intercept[1]],
        [4.666667, 0.0933333, 0.04],
        rtol=1e-6,
    )
    assert_allclose(
        [*model.coef, model.intercept, model.cost],
        [0.98539125, 0.03320912, 1.5821004e-4],
        rtol=2e-7,
    )
    assert sum(line.startswith("epoch") for line in printed.splitlines()) == 11


def test_the_shape_of_the_cost(exercise):
    names, _ = exercise(2, "cost-curve.png")
    grid = np.linspace(-5, 7, 13)
    assert_allclose([names["cost"](w) for w in grid], 14 / 3 * (grid - 1) ** 2)
    assert_allclose([names["slope"], names["estimate"], names["stepped"]], [-28 / 3, -28 / 3, 1.4])


def test_several_inputs(exercise):
    names, printed = exercise(3, "history.png")
    model = names["model"]
    assert_allclose(model.history.cost[[0, 20, 1000]], [29661.8, 1.6190531, 1.0793748])
    assert_allclose(
        [*model.coef, model.intercept], [0.71788024, 0.61258539, 0.68013170, 0.00923034], atol=1e-8
    )
    assert "the optimum is 0.10432556" in printed
    assert printed.count("predictions") == 20


def test_a_rate_that_is_too_large(exercise):
    names, printed = exercise(4, "zigzag.png")
    assert "from epoch 1 " in printed
    assert "the largest stable rate is 0.1803" in printed
    assert_allclose(names["models"][0.05].parameters, [[1.16666330, 0.75000148]], atol=1e-8)
    assert_allclose(names["models"][0.1].parameters, [[7 / 6, 0.75]])


def test_one_neuron(exercise):
    names, printed = exercise(5, "neuron.png")
    model = names["model"]
    assert_allclose(
        model.history.parameters[[1, 100], 0],
        [[99.409356, 587.865454], [123.394144, 913.597336]],
        atol=1e-6,
    )
    assert_allclose(
        [names["prediction"], *model.optimum.parameters[0]],
        [287.841664, 152.133484, 949.435260],
        atol=1e-6,
    )
    assert_allclose([model.cost, model.optimum.cost], [4719.31, 3890.46], atol=0.005)
    assert "the optimum is 3890.4" in printed
    assert "noise" in printed


def test_two_outputs(exercise):
    model = exercise(6, "two-outputs.png")[0]["model"]
    assert_allclose(model.coef, [[4], [7]], atol=0.03)
    assert_allclose(model.intercept, [5, 3], atol=0.1)
    assert model.cost == pytest.approx(0.80, abs=0.02)


def test_absolute_against_squared(exercise):
    names, printed = exercise(7)
    assert np.mean(names["ratios"][0]) == pytest.approx(np.pi / 2, rel=0.1)
    assert max(names["ratios"][0.05]) < 0.2
    assert 0 < names["epochs"]["squared"] < names["epochs"]["absolute"]
    assert f"{names['ratios'][0][0]:.2f}" in printed


def test_from_a_file(exercise):
    table = np.loadtxt(ROOT / "examples/data/scores.csv", delimiter=",")
    residual = np.linalg.lstsq(np.column_stack([np.ones(25), table[:, :3]]), table[:, 3])[1]
    assert exercise(8)[0]["model"].cost == pytest.approx(residual[0] / 25)


def test_two_classes(exercise):
    names, _ = exercise(9, "two-classes.png")
    model = names["model"]
    assert_allclose(
        [*model.coef, model.intercept, model.cost],
        [1.48029196, 0.32420644, -5.60890807, 0.14743045],
        atol=1e-8,
    )
    assert (model.metrics["accuracy"], names["exact"].status) == (1, "separated")
    assert (names["line"].predict([4]) < 0.5, names["curve"].predict([4])) == (True, 1)


def test_many_classes(exercise):
    names, _ = exercise(10, "many-classes.png")
    assert names["chances"].sum() == pytest.approx(1)
    assert (
        np.trace(names["model"].metrics["confusion"]) / 342
        == names["model"].metrics["accuracy"]
        > 0.95
    )


@needs_shared
def test_the_course_files():
    assert sw.fit(SHARED / "course/data-01-test-score.csv").cost == pytest.approx(5.7378071)
    zoo = sw.fit(SHARED / "course/data-04-zoo.csv", loss="softmax")
    assert_allclose(zoo.predict_proba(SHARED / "course/data-04-zoo.csv").sum(axis=1), 1)
    assert (zoo.metrics["accuracy"], np.shape(zoo.metrics["confusion"])) == (1, (7, 7))


def test_the_notebook_runs_and_its_solutions_pass_its_checks(monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # more only spin on such small arrays
    notebook = nbformat.read(ROOT / "examples/course.ipynb", 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    cells = []
    for cell in notebook.cells:
        if solution := re.search(r"Solution.*```python\n(.*)```", cell.source, re.DOTALL):
            checks = re.findall(r"^check\(.*", cells[-1].source, re.MULTILINE)
            cells.append(nbformat.v4.new_code_cell(solution[1] + "\n".join(checks)))
        cells.append(cell)
    notebook.cells = [*cells, nbformat.v4.new_code_cell("check(1.1, 1); check([1.2333], 1.2333)")]
    nbclient.execute(notebook, cwd=ROOT / "examples")

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output for output in outputs if output.get("name") == "stderr"] == []
    printed = "".join(output.get("text", "") for output in outputs)
    assert printed.count("Not answered yet") == 11
    assert printed.count("Correct!") == 12
    assert "validation cost 9.84" in printed  # which exercise 7 quotes
    assert printed.count("Not yet.") == 1
    ours = re.findall(r"our loop:\s+(\[.*?\]\]|[^\n]*)", printed, re.DOTALL)
    assert len(ours) == 3
    assert ours == re.findall(r"slopewise:\s+(\[.*?\]\]|[^\n]*)", printed, re.DOTALL)
    shown = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    assert (shown.count("data:image/gif"), shown.count("<iframe")) == (2, 1)
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 13
