"""The options of each command."""

from __future__ import annotations

from typing import Any

import click

from slopewise.errors import listing, printable
from slopewise.losses import NAMED


class Grouped(click.Command):
    """A command whose help lists its options under headings."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.allow_extra_args = True
        extra = super().parse_args(ctx, args)
        if extra:
            ctx.fail(
                f"Too many arguments: {printable(listing(extra))}. For several files, put a glob "
                "in quotes, as in 'parts/*.csv'. For several columns, repeat the option."
            )
        return extra

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for option in self.get_params(ctx):
            record = option.get_help_record(ctx)
            if isinstance(option, click.Option) and record:
                groups.setdefault(getattr(option, "heading", "Options"), []).append(record)
        for heading, records in groups.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def option(names: str, help: str, metavar: str | None = None, **settings: Any) -> click.Option:
    """Without a `metavar` it is a flag."""
    if metavar is None:
        settings["is_flag"] = True
    settings["show_default"] = settings.get("default") is not None
    return click.Option(names.split(), help=help, metavar=metavar, **settings)


def group(heading: str, *options: click.Option) -> list[click.Parameter]:
    """The options, which the help lists under that heading."""
    for member in options:
        member.heading = heading  # type: ignore[attr-defined]
    return list(options)


JSON = option("--json", "Print JSON instead of tables.")
THRESHOLD = option(
    "--threshold", "Choose the second of two classes from this probability on.", "P", type=float
)
OFFSET = option("--offset", "The offset's column; by default as in training.", "COLUMN")
WEIGHTS = option("--weights", "The column of row weights; by default as in training.", "COLUMN")
READING = group(
    "Reading the file",
    option("--sep", "The field separator; a space means runs of spaces.", "CHAR"),
    option("--decimal", "The decimal mark: . or ,", "CHAR"),
    option("--encoding", "Such as cp1252, cp949 or utf-16, if not UTF-8.", "NAME"),
    option("--header/--no-header", "Whether a row names the columns.", default=None),
    option("--skip", "The number of lines above the table.", "N", type=int),
    option("--na", "One more mark for a missing value.", "MARK", multiple=True),
    option("--date-format", "Such as %d/%m/%Y.", "FORMAT"),
    option("--sheet", "A sheet's name, or its number from 1.", "NAME"),
    option("--numeric", "Read it as numbers, not labels or dates.", "COLUMN", multiple=True),
)


def taken(given: dict[str, Any], options: list[click.Parameter]) -> dict[str, Any]:
    """Removes a group's values from `given`, and returns them."""
    names = [str(member.name) for member in options]
    return {name: given.pop(name) for name in names}


DATA = click.Argument(["data"])
MODEL_FILE = click.Argument(["model_file"], metavar="MODEL.json")

COLUMNS = group(
    "Columns",
    option("--formula", 'As in R: "y ~ a * b + log(c)".', "FORMULA"),
    option("--features", "Use only this column; repeat for more.", "COLUMN", multiple=True),
    option("--drop", "Leave this column out.", "COLUMN", multiple=True),
    option("--categorical", "Treat this column as levels.", "COLUMN", multiple=True),
    option("--terms", "Add a:b, a^2, log(a), curve(a), pool(g); or auto.", "TERM", multiple=True),
    option(
        "--reference", "The level that the others are compared with.", "COLUMN=LEVEL", multiple=True
    ),
    option(
        "--absorb", "Give each level of it, or of a:b, an unlisted effect.", "COLUMN", multiple=True
    ),
    option("--missing", "auto, drop, fill or error.", "HOW", default="auto"),
)
ROWS = group(
    "Rows",
    option("--weights", "Sampling or precision weights.", "COLUMN"),
    option("--counts", "How often each row was seen, or its trials.", "COLUMN"),
    option("--offset", "Add this column, or log(COLUMN), to the score.", "COLUMN"),
    option("--cluster", "Rows depend on each other within it.", "COLUMN", multiple=True),
    option("--time", "Rows depend on those just before.", "COLUMN"),
)
LOSS = group(
    "Model",
    option("--loss", f"auto, {', '.join(sorted(NAMED))}.", "NAME", default="auto"),
    option("--quantile", "Fit this quantile.", "Q", type=float),
    option("--delta", "Huber's threshold; by default from the residuals.", "D", type=float),
    option("--power", "Tweedie's power, from 1 to 2.  [default: 1.5]", "P", type=float),
)
MODEL = group(
    "Model",
    option("--class-weight", "balanced, or the weight of a class.", "CLASS=W", multiple=True),
    option("--intercept/--no-intercept", "Whether the model has one.", default=True),
    option(
        "--se", "Standard errors: auto, classical, robust, HC3 or none.", "KIND", default="auto"
    ),
    option("--test", "A share of the rows to score on, cv, or a file.", "WHAT"),
    option("--tol", "The largest gap to the optimum.  [default: 1e-8]", "GAP", type=float),
    option("--folds", "The folds of cv.", "N", default=5),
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
    option("--log-gradient", "Print the gradient too.", default=None),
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
    option("--explain", "Add what each column contributes to the score."),
    option("--proba", "Add each class's probability."),
    THRESHOLD,
    option("--interval", "Add an interval, such as 0.95.", "LEVEL", type=float),
    option("--kind", "Of interval: prediction, or mean.", "KIND"),
    OFFSET,
    WEIGHTS,
    option("--keep", "Carry this column into the output.", "COLUMN", multiple=True),
]
EVALUATE = [
    THRESHOLD,
    OFFSET,
    WEIGHTS,
    option("--counts", "The column of counts; by default as in training.", "COLUMN"),
]
TABLE = option("--table", "Write the table as .csv, .md or .tex.", "FILE")
TESTS = option("--tests/--no-tests", "Test nested models, which share their rows.", default=True)
MODEL_FILES = click.Argument(["model_files"], metavar="MODEL.json...", nargs=-1, required=True)
EXPLORE = [
    click.Argument(["data"], required=False),
    option("-o --output", "The page to write.", "FILE.html", default="playground.html"),
    option("-t --target", "Numbers or two classes; by default the last column.", "COLUMN"),
    option("--features", "A number column, or for classes up to two.", "COLUMN", multiple=True),
    option("--loss", "squared, or logistic for two classes.", "NAME", default="auto"),
]
