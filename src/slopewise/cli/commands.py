"""slopewise fit | predict | evaluate | show"""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from typing import Any

import click

import slopewise as sw
from slopewise.cli import options, terminal
from slopewise.cli.options import JSON, READING, THRESHOLD, Grouped, group, option, taken
from slopewise.model import summary

#: What --json prints: the model's attributes of these names, and its history.
ATTRIBUTES = (
    *("loss", "penalty", "targets", "features", "classes", "rows", "coef", "intercept", "cost"),
    *(
        "status",
        "gap",
        "std_err",
        "intercept_std_err",
        "p_values",
        "metrics",
        "test_metrics",
        "notes",
    ),
)

DATA = click.Argument(["data"])
MODEL_FILE = click.Argument(["model_file"], metavar="MODEL.json")

COLUMNS = group(
    "Columns",
    option("--features", "Use only this column; repeat for more.", "COLUMN", multiple=True),
    option("--drop", "Leave this column out.", "COLUMN", multiple=True),
    option("--categorical", "Treat this column as levels.", "COLUMN", multiple=True),
    option("--terms", "Add a:b, a^2 or log(a).", "TERM", multiple=True),
    option(
        "--reference", "The level that the others are compared with.", "COLUMN=LEVEL", multiple=True
    ),
    option("--weights", "The column of row weights.", "COLUMN"),
    option("--missing", "auto, drop, fill or error.", "HOW", default="auto"),
)
LOSS = group(
    "Model",
    option(
        "--loss",
        "auto, squared, absolute, quantile, huber, poisson, logistic or softmax.",
        "NAME",
        default="auto",
    ),
    option("--quantile", "Fit this quantile.", "Q", type=float),
    option("--delta", "Huber's threshold; by default from the residuals.", "D", type=float),
)
MODEL = group(
    "Model",
    option("--class-weight", "balanced, or the weight of a class.", "CLASS=W", multiple=True),
    option("--intercept/--no-intercept", "Whether the model has one.", default=True),
    option("--se", "Standard errors: auto, classical, robust or none.", "KIND", default="auto"),
    option("--test", "Hold out this share of the rows for scoring.", "SHARE", type=float),
    option("--tol", "The largest gap to the optimum.  [default: 1e-8]", "GAP", type=float),
    option("--folds", "The folds of a penalty chosen by cv.", "N", default=5),
    option("--seed", "Fixes splits, samples and shuffles.", "N", default=0),
)
PENALTY = group(
    "Penalty",
    option("--ridge", "Alpha, or cv to choose it.", "A"),
    option("--lasso", "Alpha, or cv to choose it.", "A"),
    option("--elastic-net", "Alpha, or cv to choose it.", "A"),
    option("--l1-ratio", "The lasso's share of the elastic net.  [default: 0.5]", "R", type=float),
    option("--standardize/--no-standardize", "Penalise in standard deviations.", default=True),
)
DESCENT = group(
    "Gradient descent",
    option("--descent", "Use descent, as any option below does."),
    option("--lr", "The learning rate; by default a safe one.", "RATE", type=float),
    option("--epochs", "Passes over the rows.  [default: 1000]", "N", type=int),
    option("--batch-size", "Rows in each step; by default all.", "N", type=int),
    option(
        "--shuffle/--no-shuffle", "Reorder the rows each epoch.  [default: shuffle]", default=None
    ),
    option("--optimizer", "sgd or adam.  [default: sgd]", "NAME"),
    option("--momentum", "For sgd, from 0 to below 1.  [default: 0]", "M", type=float),
    option("--init", "The coefficients, then the intercept.  [default: 0,0]", "W,B"),
    option("--log-every", "Print every Nth epoch.", "N", type=int),
)
SCALE = group(
    "Scale",
    option("--device", "cpu or cuda.", "NAME"),
    option("--scheduler", "Run on this Dask cluster.", "ADDRESS"),
    option("--workers", "Run on a new local Dask cluster.", "N", type=click.IntRange(1)),
)
FIT = [
    option(
        "-t --target",
        'The column to predict, or "log(COLUMN)"; by default the last.',
        "COLUMN",
        multiple=True,
    ),
    option("-o --output", "Save the model.", "MODEL.json"),
    option("--report", "Write a page with pictures.", "FILE.html"),
]
PREDICT = [
    option("-o --output", "Write a .csv or .parquet file instead of printing.", "FILE"),
    option("--proba", "Add each class's probability."),
    THRESHOLD,
    option("--interval", "Add a prediction interval, such as 0.95.", "LEVEL", type=float),
    option("--keep", "Carry this column into the output.", "COLUMN", multiple=True),
]
EVALUATE = [
    THRESHOLD,
    option("--weights", "The column of row weights; by default as in training.", "COLUMN"),
]


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(sw.__version__, message="slopewise %(version)s")
def app() -> None:
    """Exact, fast linear, logistic and softmax fits."""


@app.command(
    cls=Grouped,
    params=[DATA, *FIT, JSON, *COLUMNS, *LOSS, *MODEL, *PENALTY, *DESCENT, *READING, *SCALE],
)
def fit(data: str, output: str | None, report: str | None, json: bool, **given: Any) -> None:
    """Fit a model to a table and print it.

    DATA is a file, a quoted glob, or - for standard input.
    """
    given = {name: None if value == () and name != "na" else value for name, value in given.items()}
    quiet = given["log_every"] is None
    given["loss"] = options.choose_loss(**taken(given, LOSS))
    given["penalty"] = options.choose_penalty(**taken(given, PENALTY))
    given["solver"] = options.choose_solver(given.pop("tol"), **taken(given, DESCENT))
    given["reference"] = options.as_pairs("--reference", given["reference"])
    given["class_weight"] = options.choose_class_weight(given["class_weight"])
    given["se"] = None if given["se"].lower() == "none" else given["se"]
    source = sw.read(data, **taken(given, READING))
    options.check_outputs([output, report], source)
    with (
        options.on_cluster(source, given.pop("scheduler"), given.pop("workers")) as source,
        terminal.collecting(),
        terminal.progress_bar(quiet),
        redirect_stdout(sys.stderr if json else sys.stdout),
    ):
        model = sw.fit(source, **given)
        if output:
            model.save(output)
        if report:
            sw.report(model, source, report)
    _show(model, json)


@app.command(cls=Grouped, params=[MODEL_FILE, DATA, *PREDICT, *READING])
def predict(model_file: str, data: str, output: str | None, **given: Any) -> None:
    """Write one prediction for each row of a table."""
    from slopewise.cli.predictions import Extras, write_predictions

    model, source = sw.load(model_file), sw.read(data, **taken(given, READING))
    options.check_outputs([output], source, model_file)
    with terminal.progress_bar(bool(output)):
        notes = write_predictions(model, source, output, Extras(**given))
    terminal.say(notes)


@app.command(cls=Grouped, params=[MODEL_FILE, DATA, *EVALUATE, JSON, *READING])
def evaluate(model_file: str, data: str, json: bool, **given: Any) -> None:
    """Score a model on a table that holds its target."""
    model, source = sw.load(model_file), sw.read(data, **taken(given, READING))
    with terminal.collecting() as notes, terminal.progress_bar():
        metrics = model.evaluate(source, **given)
    if json:
        terminal.show_json(metrics)
    else:
        terminal.show(summary.metrics(model, {"this data": metrics}))
    terminal.say(notes)


@app.command(params=[MODEL_FILE, JSON])
def show(model_file: str, json: bool) -> None:
    """Print a saved model."""
    _show(sw.load(model_file), json)


def _show(model: sw.Model, json: bool) -> None:
    if json:
        steps = ("cost", "seconds", "steps", "coef", "intercept")
        history = {name: getattr(model.history, name) for name in steps}
        terminal.show_json(
            {name: getattr(model, name) for name in ATTRIBUTES} | {"history": history}
        )
    else:
        terminal.show(summary.summarise(model, with_notes=False).sections)
    terminal.say(model.notes)
