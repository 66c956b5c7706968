"""No row is lost: `fit` sees each one, and `predict` answers each one."""

import csv
import gzip
import io
import random
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import slopewise as sw

LABELS = [
    *["plain", "Average", "Acme", "x^2", "a,b", "a;b", "a\tb", "a|b", "two words", "#3", "é서"],
    *['5" nail', '"Big pipe', '"a" b', 'say "hi", then', "two\nlines", "ends\n", "a,\n\n,b", "'"],
]


def dialect(rng, rows):
    """A file's bytes, its rows as (label, x, y), and those with None for each row of separators."""
    sep, end = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r", "\r\r\n"])
    quoting, naive = (
        rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
        rng.random(),
    )
    labels, order = rng.sample(LABELS, 3), rng.sample(range(3), 3)

    def line(cells):
        cells = [cells[j] for j in order]
        if naive < 0.3 and not {sep, "\n"} & set("".join(map(str, cells))):
            return sep.join(map(str, cells)) + end  # as a program writes that knows no quoting
        csv.writer(text := io.StringIO(), delimiter=sep, quoting=quoting).writerow(cells)
        return text.getvalue().removesuffix("\r\n") + end

    data = [(labels[k % 3], rng.randrange(-999, 999) / 4) for k in range(rows)]
    data = [(label, x, 2 * x + labels.index(label)) for label, x in data]
    lines, every = [line(["kind", "x", "y"])], []
    for row in [*data, None]:
        extra = rng.choice(
            ["", "", "", end, 2 * sep + end, "# remark" + end] if rng.random() < 0.2 else [""]
        )
        lines += [extra, line(row) if row else ""]
        every += [None] * extra.startswith(sep) + [row] * bool(row)
    text = "".join(lines)
    content = (text.removesuffix(end) if rng.random() < 0.3 else text).encode(
        rng.choice(["utf-8", "utf-8-sig"])
    )
    return gzip.compress(content) if rng.random() < 0.2 else content, data, every


@pytest.mark.parametrize("seed", range(60))
def test_fit_sees_every_row_and_predict_answers_each(seed, write, monkeypatch):
    rng = random.Random(seed)
    content, data, every = dialect(rng, rng.choice([9, 30, 300]))
    small = max(50, len(content) // 10)
    batch = rng.choice([small, 700, len(content) - 1, len(content), len(content) + 1, 1 << 20])
    monkeypatch.setattr("slopewise.readers.formats.text.CHUNK_BYTES", batch)
    monkeypatch.setattr("slopewise.readers.files.MEMORY_BYTES", rng.choice([0, 1e9]))
    model = sw.fit(path := write(content), target="y")
    assert (model.rows, len(model.features)) == (len(data), 3)
    mean = np.mean([y for *_, y in data])
    assert_allclose(model.predict(path), [row[2] if row else mean for row in every], atol=1e-8)


@pytest.mark.parametrize(
    "rows",
    [
        "Average,1,1 / a,2,2 / a,3,3 / b,4,4 / Total,5,5",
        "Acme,1,1 / Acme Total,2,2 / b,3,3",
        "a,1,1 / a,2,2 / b,3,4 / b,4,9 / b,5,1 / a,15,17",
        "a,1,1 / #3,, / b,2,2",
        ",, / a,1,1 / b,2,2 / ,,",
        ",,",
    ],
)
def test_predict_leaves_out_no_row(rows, write, run, tmp_path):
    model = sw.fit({"k": list("abab"), "x": [1, 2, 3, 5], "z": [0, 4, 1, 1], "y": [1, 3, 2, 4]})
    path = write("k,x,z\n" + rows.replace(" / ", "\n") + "\n")
    model.save(tmp_path / "model.json")
    assert len(model.predict(path)) == rows.count("/") + 1
    assert run("predict", tmp_path / "model.json", path).out.count("\n") == rows.count("/") + 2


def test_an_empty_line_is_a_row_of_a_single_column(write):
    assert_allclose(
        sw.fit({"x": [1, 3], "y": [2, 6]}).predict(write("x\n\n1\n\n3\n")), [4, 2, 4, 6]
    )


def test_evaluate_keeps_a_level_that_looks_like_a_total(write):
    model = sw.fit({"k": ["Average", "Good"] * 2, "y": [1, 2, 3, 5]})
    path = write("k,y\nAverage,1\nGood,2\nGood,3\nGood,4\nGood,5\nTotal,15\n")
    assert model.evaluate(path)["rows"] == 5


FILLER = "".join(f"u{k % 2},{k % 11},{k % 7}\n" for k in range(2000))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ('k\tx\ty\n"a\t1\t2\nb\t2\t3\n"a\t3\t5\nb\t4\t4\n', 4),
        ('k,x,y\n"Big pipe,1,2\n' + FILLER + '7" pipe,3,5\n', 2002),
        ('k,x,y\n5" nail,1,2\n' + '"a\nb",2,3\nu0,1,1\n' * 900 + '5" nail,3,5\n', 1802),
        ("k,x,y\nTotal,9999,9999\n" + FILLER, 2000),
        ("k,x,y\nTotal,9,9\n" + FILLER + "Total,1,2\n" + FILLER, 4002),
        ("k,x,y\n" + "a" * 140_000 + ",1,2\n" + FILLER, 2001),
        ("x^2,y\n1,2\n2,3\n3,5\n", 3),
        ("k,x,y\n" + "x^2,1,2\nx^2,2,1\n" * 2000, 4000),
        ("PAR1,y\n1,2\n2,3\n3,5\n", 3),
        ("town\tx\ty\nNew York\t1\t2\nRome\t\t2\t3\nRome\t\t3\t5\nNew York\t4\t4\n", 4),
    ],
    ids=lambda value: str(value)[:24],
)
def test_fit_sees_all_the_rows(text, rows, stream, write, request):
    if stream:
        request.getfixturevalue("streamed")
    model = sw.fit(write(text))
    assert (model.rows, model.targets) == (rows, ["y"])


@pytest.mark.parametrize(
    ("text", "features"),
    [
        ("x,y / u,1,2 / v,2,4 / u,3,7 / v,4,8 / u,5,11", ["c1=v", "x"]),
        (
            'a,y / How old?,How tall? / "{""Id"":1}","{""Id"":2}" / 1,2 / 2,4 / 3,7 / 4,8 / 5,11',
            ["a"],
        ),
        ("a,b,y / kg,m,s / 1,2,3 / 4,5,7 / 6,7,1 / 2,2,2 / 3,1,1", ["a", "b"]),
        (
            "Price,y / Ticker,ABC / Date, / " + " / ".join(f"2024-01-1{k},{k}.5" for k in range(5)),
            ["Price"],
        ),
    ],
)
def test_headers(text, features, write):
    model = sw.fit(write(text.replace(" / ", "\n")))
    assert (model.features, model.targets, model.rows) == (features, ["y"], 5)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("k,x,y\n1,1,1\n2,2,2\n3,3,3\n\nAnnual\nk,x,y\n1,10,50\n", "line 7: a second table"),
        ("k,x,y\n" + FILLER + ",,\nk,x,y\n" + FILLER, "line 2003: a second table"),
        ('k,x,y\nu0,1,1\n"Big pipe,1,2\nu0,2,2\n7",3,5\n' + FILLER, "line 3: a quote opens here"),
    ],
    ids=["title", "empty row", "quotes"],
)
def test_what_is_ambiguous_is_refused_with_its_line(text, message, stream, write, request):
    if stream:
        request.getfixturevalue("streamed")
    with pytest.raises(sw.InputError, match=message):
        sw.fit(write(text))


PEAK = """
import resource, sys, slopewise as sw
sw.fit(sys.argv[1])
idle = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for path in sys.argv[2:]:
    try:
        sw.fit(path)
    except sw.InputError as error:
        print(error)
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - idle) // 1000)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the peak memory is read as Linux gives it")
def test_a_limit_is_checked_before_the_work(write):
    cases = [
        (b"1," * 5_000_000 + b"\n", "over 8 MB"),
        (b"1," * 3_000_000 + b"\n", "50,000 cells"),
        (FILLER.encode() * 20 + b"1," * 3_000_000 + b"1\n", "line 40001: this row has"),
        (b"1 49999999:1\n0 3:1\n", "largest index is 49,999,999"),
        (gzip.compress(b"\n" * 10**7) * 200, "empty lines"),
        (gzip.compress(FILLER.encode()) + gzip.compress(b"\r\n" * 10**7) * 200, "empty lines"),
    ]
    paths = [write(content, f"{number}.csv") for number, (content, _) in enumerate(cases)]
    command = [sys.executable, "-c", PEAK, write(FILLER, "small.csv"), *paths]
    *refusals, megabytes = subprocess.check_output(command, text=True).splitlines()
    for refusal, (_, message) in zip(refusals, cases, strict=True):
        assert message in refusal
    assert int(megabytes) < 500
