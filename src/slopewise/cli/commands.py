"""slopewise fit | predict | evaluate | show | compare | explore"""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

import slopewise as sw
from slopewise.cli import choices, terminal
from slopewise.cli.options import (
    COLUMNS,
    DATA,
    DESCENT,
    EVALUATE,
    EXPLORE,
    FIT,
    JSON,
    LOSS,
    MODEL,
    MODEL_FILE,
    MODEL_FILES,
    PENALTY,
    PREDICT,
    READING,
    ROWS,
    SCALE,
    TABLE,
    TESTS,
    Grouped,
    taken,
)
from slopewise.errors import printable
from slopewise.losses import as_loss
from slopewise.model.display import summary
from slopewise.model.display.facts import further_notes
from slopewise.model.display.metrics import metric_tables
from slopewise.readers.source import Source

#: What --json prints: the model's attributes of these names, and its history.
ATTRIBUTES = (
    "formula",
    "loss",
    "penalty",
    "targets",
    "features",
    "classes",
    "rows",
    "coef",
    "intercept",
    "cost",
    "status",
    "gap",
    "std_err",
    "intercept_std_err",
    "p_values",
    "metrics",
    "test_metrics",
    "notes",
)
HISTORY_ATTRIBUTES = ("cost", "seconds", "steps", "coef", "intercept")
#: The three points of the classic exercises.
EXERCISE = {"x": [1, 2, 3], "y": [2, 2.5, 3.5]}


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(sw.__version__, message="slopewise %(version)s")
def app() -> None:
    """Exact, fast linear, logistic and softmax fits."""


@app.command(
    cls=Grouped,
    params=[DATA, *FIT, JSON, *COLUMNS, *ROWS, *LOSS, *MODEL, *PENALTY, *DESCENT, *READING, *SCALE],
)
def fit(data: str, output: str | None, report: str | None, json: bool, **given: Any) -> None:
    """Fit a model to a table and print it.

    DATA is a file, a quoted glob, or - for standard input.
    """
    reading = taken(given, READING)
    scheduler = given.pop("scheduler")
    workers = given.pop("workers")
    logs_epochs = given["log_every"] is not None
    keywords = _fit_keywords(given)
    source = sw.read(data, **reading)
    keywords["test"] = choices.choose_test(keywords["test"], reading)
    test_file = keywords["test"] if isinstance(keywords["test"], Source) else None
    choices.check_outputs([output, report], source, test_file or source)
    with (
        choices.on_cluster(source, scheduler, workers) as source,
        terminal.collecting(),
        terminal.progress_bar(wanted=not logs_epochs),
        redirect_stdout(sys.stderr if json else sys.stdout),  # the epochs' log is no JSON
    ):
        model = sw.fit(source, **keywords)
        if output:
            model.save(output)
        if report:
            sw.report(model, test_file or source, report)
    _show(model, json=json)


def _fit_keywords(options: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `sw.fit`, some of which stand for a whole group of options."""
    given = dict(options)
    for name, value in options.items():
        if value == ():  # a repeatable option that was not given
            given[name] = None
    given["loss"] = as_loss(**taken(given, LOSS)) or "auto"
    given["penalty"] = choices.choose_penalty(**taken(given, PENALTY))
    given["solver"] = choices.choose_solver(given.pop("tol"), **taken(given, DESCENT))
    given["reference"] = choices.as_pairs("--reference", given["reference"])
    given["class_weight"] = choices.choose_class_weight(given["class_weight"])
    if given["se"].lower() == "none":
        given["se"] = None
    return given


@app.command(cls=Grouped, params=[MODEL_FILE, DATA, *PREDICT, *READING])
def predict(model_file: str, data: str, output: str | None, **given: Any) -> None:
    """Write one prediction for each row of a table."""
    from slopewise.cli.predictions import Extras, write_predictions

    model = sw.load(model_file)
    source = sw.read(data, **taken(given, READING))
    choices.check_outputs([output], source, model_file)
    with terminal.progress_bar(wanted=bool(output)):
        notes = write_predictions(model, source, output, Extras(**given))
    terminal.say(notes)


@app.command(cls=Grouped, params=[MODEL_FILE, DATA, *EVALUATE, JSON, *READING])
def evaluate(model_file: str, data: str, json: bool, **given: Any) -> None:
    """Score a model on a table that holds its target."""
    model = sw.load(model_file)
    source = sw.read(data, **taken(given, READING))
    with terminal.collecting() as notes, terminal.progress_bar():
        metrics = model.evaluate(source, **given)
    if json:
        terminal.show_json(metrics)
    else:
        terminal.show(metric_tables(model, {"this data": metrics}))
    terminal.say(notes)


@app.command(params=[MODEL_FILE, JSON, TABLE])
def show(model_file: str, json: bool, table: str | None) -> None:
    """Print a saved model."""
    from slopewise.cli.tables import write_coefficients

    model = sw.load(model_file)
    choices.check_outputs([table], model_file)
    if table:
        write_coefficients(model, table)
    _show(model, json=json)


@app.command(params=[MODEL_FILES, TESTS, TABLE])
def compare(model_files: tuple[str, ...], tests: bool, table: str | None) -> None:
    """Print saved models side by side."""
    from slopewise.cli.tables import write_comparison

    choices.check_outputs([table], *model_files)
    names = [Path(name).stem for name in model_files]
    if len(set(names)) < len(names):
        names = list(model_files)
    models = {name: sw.load(path) for name, path in zip(names, model_files, strict=True)}
    comparison = sw.compare(models, tests=tests)
    if table:
        write_comparison(comparison, table)
    terminal.show([comparison.section])


@app.command(cls=Grouped, params=[*EXPLORE, *READING])
def explore(
    data: str | None, output: str, target: str | None, features: Any, loss: str, **given: Any
) -> None:
    """Write a page on which to play with gradient descent.

    DATA is a table; by default, the three points of the classic exercises.
    """
    source = sw.read(data or EXERCISE, **given)
    choices.check_outputs([output], source)
    with terminal.collecting() as notes:
        sw.explore(source, path=output, target=target, features=features or None, loss=loss)
    terminal.say(notes)
    click.echo(f"Wrote {printable(output)}. Open it in a browser.")


def _show(model: sw.Model, *, json: bool) -> None:
    if json:
        facts = {name: getattr(model, name) for name in ATTRIBUTES}
        facts["history"] = {name: getattr(model.history, name) for name in HISTORY_ATTRIBUTES}
        terminal.show_json(facts)
        terminal.say(model.notes)
    else:
        terminal.show(summary.summarise(model, with_notes=False).sections)
        terminal.say(further_notes(model))
