import io
import json
import os
import signal
import subprocess
import sys
import time

import polars as pl
import pytest
from numpy.testing import assert_allclose
from problems import DIABETES, PENGUINS

import slopewise as sw

COMMAND = [sys.executable, "-m", "slopewise"]


@pytest.fixture
def saved(tmp_path, run):
    run("fit", PENGUINS, "-t", "sex", "-o", tmp_path / "model.json")
    return tmp_path / "model.json"


@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [
        ("", {}),
        (
            "-t bmi -t bp --drop age --no-intercept",
            {"target": ["bmi", "bp"], "drop": "age", "intercept": False},
        ),
        (
            "--quantile 0.9 --features bmi --terms bmi^2",
            {"loss": sw.Quantile(0.9), "features": "bmi", "terms": "bmi^2"},
        ),
        ("--delta 9 --se none --tol 1e-10 --missing error", {"loss": sw.Huber(9), "se": None}),
        (
            "--elastic-net cv --l1-ratio 0.2 --folds 3 --seed 2 --test 0.1",
            {"penalty": sw.ElasticNet("cv", 0.2), "folds": 3, "seed": 2, "test": 0.1},
        ),
        ("--lasso 0.5 --no-standardize", {"penalty": sw.Lasso(0.5, standardize=False)}),
        (
            "-t sex --loss logistic --class-weight balanced --weights progression",
            {
                "target": "sex",
                "loss": "logistic",
                "class_weight": "balanced",
                "weights": "progression",
            },
        ),
        ("--descent", {"solver": sw.Descent()}),
        (
            "--lr 0.1 --epochs 2 --batch-size 9 --no-shuffle --momentum 0.5 --init 1,2 "
            "--log-every 1",
            {"solver": sw.Descent(0.1, 2, 9, False, momentum=0.5, init=(1, 2))},
        ),
    ],
)
def test_options_are_the_keywords(arguments, keywords, run):
    printed, model = (
        json.loads(run("fit", DIABETES, "--json", *arguments.split()).out),
        sw.fit(DIABETES, **keywords),
    )
    assert_allclose(printed["coef"], model.coef)
    assert (printed["status"], printed["features"], printed["std_err"] is None) == (
        model.status,
        model.features,
        model.std_err is None,
    )


def test_show_repeats_fit_with_notes_on_standard_error(saved, run):
    shown = run("show", saved)
    assert shown == run("fit", PENGUINS, "-t", "sex")
    assert "Left out 11 rows" in shown.err
    assert "Left out" not in shown.out


@pytest.mark.parametrize("name", [None, "out.csv", "out.parquet"])
@pytest.mark.parametrize("stream", [False, True])
def test_predict(saved, run, tmp_path, name, stream, request):
    if stream:
        request.getfixturevalue("streamed")
    printed = run(
        "predict",
        saved,
        PENGUINS,
        "--proba",
        "--threshold",
        0.9,
        "--keep",
        "year",
        "--keep",
        "sex",
        *(["-o", tmp_path / name] if name else []),
    )
    table = (
        pl.read_parquet(tmp_path / name)
        if name == "out.parquet"
        else pl.read_csv(tmp_path / name if name else io.StringIO(printed.out))
    )
    assert table.columns == ["year", "sex", "sex_predicted", "p(female)", "p(male)"]
    assert_allclose(table[:, 3:], sw.load(saved).predict_proba(PENGUINS))
    assert ((table["p(male)"] >= 0.9) == (table["sex_predicted"] == "male")).all()
    assert "training average" in printed.err


def test_intervals_from_a_saved_model(tmp_path, run):
    run("fit", DIABETES, "-o", tmp_path / "m.json")
    table = pl.read_csv(
        io.StringIO(run("predict", tmp_path / "m.json", DIABETES, "--interval", 0.9).out)
    )
    assert_allclose(
        table["progression_lower", "progression_upper"].to_numpy().T,
        sw.fit(DIABETES).predict_interval(DIABETES, 0.9),
    )


def test_evaluate(saved, run):
    assert json.loads(run("evaluate", saved, PENGUINS, "--json").out)["auc"] == pytest.approx(
        sw.load(saved).metrics["auc"]
    )
    assert "recall" in run("evaluate", saved, PENGUINS, "--threshold", 0.1).out


def test_formulas_are_neutralised_and_identifiers_kept_as_they_are(write, tmp_path, run):
    data = write("id,x,=y\n007,1,=cmd\n@me,2,ok\n-5,3,=cmd\n1e3,4,=cmd\nNA,4,=cmd\n")
    run("fit", data, "--drop", "id", "-o", tmp_path / "m.json")
    lines = run("predict", tmp_path / "m.json", data, "--keep", "id").out.splitlines()
    assert lines == ["id,'=y", "007,'=cmd", "'@me,'=cmd", "-5,'=cmd", "1e3,'=cmd", "NA,'=cmd"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-t progresion", 'Did you mean "progression"'),
        ("--loss cubic", "Choose from"),
        ("--ridge 1 --lasso 1", "Choose one"),
        ("--ridge much", "needs a number"),
        ("--l1-ratio 0.5", "belongs to --elastic-net"),
        ("--loss squared --quantile 0.5", "Choose one loss"),
        ("--tol 1e-3 --lr 1", "belongs to the exact solver"),
        ("--encoding klingon", "no encoding"),
        ("--nonsense", "No such option"),
        ("-o no/such/folder.json", "folder does not exist"),
    ],
)
def test_bad_usage_exits_with_2(arguments, message, run):
    assert message in run("fit", DIABETES, *arguments.split(), status=2).err


def test_messages_spell_options_as_they_are_typed(write, run):
    assert '--na "ca. 12"' in run("fit", write("x,y\n1,2\n2,3\nca. 12,4\n"), status=2).err


def test_a_diverged_fit_exits_with_1_and_writes_nothing(write, tmp_path, run):
    printed = run(
        "fit",
        write("1000,2000\n2000,4000\n3000,6000\n"),
        "--lr",
        0.01,
        "-o",
        tmp_path / "m.json",
        status=1,
    )
    assert "diverged" in printed.err
    assert not (tmp_path / "m.json").exists()


def test_no_command_overwrites_its_input_or_leaves_half_an_output(
    saved, write, tmp_path, run, streamed
):
    data = write(PENGUINS.read_text() + "Adelie,Dream,inf,1,1,1,male,2007\n")
    (tmp_path / "link.csv").symlink_to(data)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    run("fit", data, "-o", tmp_path / "link.csv", status=2)
    run("fit", PENGUINS, "-o", tmp_path / "same", "--report", tmp_path / "same", status=2)
    run("predict", saved, PENGUINS, "-o", saved, status=2)
    assert "line 346" in run("predict", saved, data, "-o", tmp_path / "out.csv", status=2).err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_short_descent_from_standard_input_loads_no_compiler():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "fit", "-", "--lr", "0.01"]
    ended = subprocess.run(
        command, input="1,1\n2,2\n3,3\n", capture_output=True, text=True, check=True
    )
    assert "0.985391" in ended.stdout
    assert not any(heavy in ended.stderr for heavy in ("numba", "matplotlib", "sklearn", "scipy"))


def test_a_closed_pipe_is_not_a_traceback(saved):
    read, write = os.pipe()
    os.close(read)
    ended = subprocess.run(
        [*COMMAND, "predict", saved, PENGUINS], stdout=write, stderr=subprocess.PIPE, text=True
    )
    os.close(write)
    assert ended.stderr == ""


def test_ctrl_c_ends_quietly_and_leaves_nothing(tmp_path):
    command = [
        *COMMAND,
        "fit",
        "-",
        "--epochs",
        "100000",
        "--batch-size",
        "1",
        "--log-every",
        "1",
        "-o",
        tmp_path / "m.json",
    ]
    with DIABETES.open() as data:
        pipes = {"stdin": data, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            command, env=os.environ | {"TMPDIR": str(tmp_path), "PYTHONUNBUFFERED": "1"}, **pipes
        )
    process.stdout.readline()
    time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=60)[1], process.returncode) == (b"", 130)
    assert not list(tmp_path.iterdir())
