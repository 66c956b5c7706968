"""Damaged files of every format must give a result or an InputError, in little time and memory.

    python benchmarks/damage.py [--files 500] [--first 0] [FORMAT ...]

A small table is saved in each format, and each seed changes, drops or cuts off some of its bytes.
The files are fitted in a child process, so that a signal or a hang shows. Times are CPU time.
"""

import argparse
import bz2
import datetime
import faulthandler
import gzip
import io
import json
import lzma
import random
import resource
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections import Counter
from pathlib import Path

MAX_SECONDS, MAX_MEGABYTES = 2, 500
#: A child that takes this long over one file is stopped.
HANG_SECONDS = 30
#: The same table in the formats that no library of the project writes.
FIXTURES = Path(__file__).parent.parent / "tests" / "fixtures"
#: A zip's checksums catch nearly any damage, so these are also damaged within a sound archive.
MEMBERS = {"xlsx-sheet": "xl/worksheets/sheet1.xml", "ods-sheet": "content.xml"}
ACCEPTED = ("result", "refused")


def sample_table():
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    columns = {
        "town": rng.choice(["north", "south", "old town"], 40),
        "day": [datetime.date(2020, 1, 1 + row * row % 23) for row in range(40)],
        "rooms": rng.integers(1, 4, 40),
        "area": rng.normal(80, 20, 40).round(2),
        "price": rng.normal(size=40).round(4),
    }
    return pd.DataFrame(columns)


def write_samples(folder):
    """Saves the table under the name of each format, and returns those names."""
    import polars as pl
    import pyarrow as pa
    import pyreadstat
    from sklearn.datasets import dump_svmlight_file

    table = sample_table()
    text = table.to_csv(index=False).encode()
    categories = table.astype({"town": "category"})
    (folder / "csv").write_bytes(text)
    for name, module in {"gzip": gzip, "bzip2": bz2, "xz": lzma}.items():
        (folder / name).write_bytes(module.compress(text[:700]) + module.compress(text[700:]))
    with zipfile.ZipFile(folder / "zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("table.csv", text)
    categories.to_parquet(folder / "parquet")
    pl.DataFrame(table).write_parquet(folder / "parquet-uncompressed", compression="uncompressed")
    categories.to_feather(folder / "arrow-file")
    arrow = pa.table(categories)
    with pa.ipc.new_stream(str(folder / "arrow-stream"), arrow.schema) as writer:
        writer.write_table(arrow)
    pl.DataFrame(table).write_json(folder / "json")
    pl.DataFrame(table).write_ndjson(folder / "json-lines")
    header = (
        "@relation houses\n@attribute town {north,south,'old town'}\n"
        "@attribute day date yyyy-MM-dd\n@attribute rooms integer\n@attribute area real\n"
        "@attribute price real\n@data\n"
    )
    rows = text.decode().partition("\n")[2].replace("old town", "'old town'")
    (folder / "arff").write_text(header + rows)
    for name, engine in {"xlsx": "xlsxwriter", "ods": "odf"}.items():
        with (folder / name).open("wb") as file:
            table.to_excel(file, index=False, engine=engine)
        (folder / f"{name}-sheet").write_bytes((folder / name).read_bytes())
    labels = {"rooms": {1: "one", 2: "two", 3: "three"}}
    pyreadstat.write_dta(table, folder / "stata", variable_value_labels=labels)
    pyreadstat.write_dta(table, folder / "stata-old", variable_value_labels=labels, version=12)
    pyreadstat.write_sav(table, folder / "spss", variable_value_labels=labels, row_compress=True)
    pyreadstat.write_sav(table, folder / "spss-zlib", variable_value_labels=labels, compress=True)
    pyreadstat.write_xport(table, folder / "sas-transport")
    dump_svmlight_file(table[["rooms", "area"]], table.price, str(folder / "libsvm"))
    for name in ("xls", "sas7bdat"):
        (folder / name).write_bytes((FIXTURES / f"houses.{name}").read_bytes())
    return sorted(path.name for path in folder.iterdir())


def damaged(content, seed):
    if seed is None:
        return content
    rng = random.Random(seed)
    data = bytearray(content)
    # Some formats are mostly padding, so half of the seeds aim at the bytes that are in use.
    places = [place for place, byte in enumerate(data) if byte or seed % 2]
    harm = rng.choice(["change", "change", "change", "change", "drop", "truncate"])
    if harm == "truncate":
        return bytes(data[: rng.choice(places)])
    for place in sorted(rng.sample(places, rng.choice([1, 1, 2, 8])), reverse=True):
        if harm == "drop":
            del data[place : place + rng.choice([1, 4, 64])]
        else:
            flipped = data[place] ^ (1 << rng.randrange(8))
            data[place] = rng.choice([flipped, rng.randrange(256), 0, 0x7F, 0xFF])
    return bytes(data)


def damaged_file(path, seed):
    if path.name not in MEMBERS:
        return damaged(path.read_bytes(), seed)
    content = io.BytesIO()
    with zipfile.ZipFile(path) as sound, zipfile.ZipFile(content, "w") as archive:
        for member in sound.infolist():
            data = sound.read(member)
            is_sheet = member.filename == MEMBERS[path.name]
            archive.writestr(member, damaged(data, seed) if is_sheet else data)
    return content.getvalue()


def processor_seconds():
    """Of this process and those that it has waited for. Other work on the machine adds none."""
    usages = map(resource.getrusage, [resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN])
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def peak_megabytes():
    """Of this process, together with the largest one that it has started."""
    with open("/proc/self/status") as status:
        line = next(line for line in status if line.startswith("VmHWM"))
    return (int(line.split()[1]) + resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) / 1000


def fit_cases(folder, cases):
    """In the child: prints a line of JSON for each case."""
    import slopewise as sw

    warnings.simplefilter("ignore")
    path = folder / "damaged"
    for name, seed in cases:
        path.write_bytes(damaged_file(folder / name, seed))
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        start = processor_seconds()
        try:
            sw.fit(path)
            outcome = "result"
        except sw.InputError:
            outcome = "refused"
        except BaseException as error:  # a panic in Rust is no Exception
            outcome = repr(error)[:200]
        seconds = processor_seconds() - start
        megabytes = peak_megabytes() if sys.platform == "linux" else 0
        print(json.dumps([outcome, seconds, megabytes]), flush=True)
        if megabytes > MAX_MEGABYTES:  # the peak would hide those of the later cases
            return


def run_cases(folder, cases):
    """The outcome, seconds and megabytes of each (format, seed)."""
    results = []
    while len(results) < len(cases):
        child = subprocess.run(
            [sys.executable, __file__, "--child", str(folder)],
            input=json.dumps(cases[len(results) :]),
            capture_output=True,
            text=True,
        )
        results += map(json.loads, child.stdout.splitlines())
        if child.returncode:
            said = child.stderr.strip()[-200:]
            results.append([f"exit status {child.returncode}: {said}", 0, 0])
    return dict(zip(cases, results, strict=True))


def report(name, results):
    """Prints a format's line and its failures, and returns their number."""
    outcomes, seconds, megabytes = zip(*results.values(), strict=True)
    counts = Counter(outcomes)
    failures = [
        f"    seed {seed}: {outcome}, {took:.1f} s, {peak:.0f} MB"
        for (_, seed), (outcome, took, peak) in results.items()
        if outcome not in ACCEPTED or took > MAX_SECONDS or peak > MAX_MEGABYTES
    ]
    print(
        f"{name:21} {counts['result']:5} results {counts['refused']:5} refused "
        f"{len(failures):4} failures, at most {max(seconds):.2f} s and {max(megabytes):.0f} MB",
        *failures,
        sep="\n",
        flush=True,
    )
    return len(failures)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("formats", nargs="*")
    parser.add_argument("--files", type=int, default=500, help="damaged files of each format")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--child", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        fit_cases(arguments.child, json.load(sys.stdin))
        return
    seeds = range(arguments.first, arguments.first + arguments.files)
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        names = write_samples(Path(folder))
        for name in arguments.formats or names:
            # The whole file comes first, and bears the time of the imports.
            results = run_cases(folder, [(name, seed) for seed in [None, *seeds]])
            outcome, *_ = results.pop((name, None))
            if outcome != "result":
                sys.exit(f"The undamaged {name} file gave no result: {outcome}")
            failures += report(name, results)
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
