"""Prints the table of headline benchmarks: `python benchmarks/run.py [NAME ...]`.

Each runs in a process of its own, whose first call of slopewise is reported apart.
"""

import os
import subprocess
import sys

import harness
from contests import CONTESTS


def shown(seconds):
    if seconds < 1e-4:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def row(name):
    title, target, make = CONTESTS[name]
    contest = make()
    first = harness.timed(contest.ours)[0]
    ours, peer, theirs, extras = harness.run(contest)
    beside = "; ".join(f"{label} {shown(seconds)}" for label, seconds in extras.items())
    cells = [title, shown(ours), f"{peer}, {shown(theirs)}", f"{theirs / ours:.1f}x", f"{target}x"]
    print("|", " | ".join([*cells, shown(first), beside]), "|", flush=True)


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    if sys.argv[1:2] == ["--one"]:
        row(sys.argv[2])
    else:
        print("| Work | slopewise | Fastest peer | Ratio | Target | First call | Also |")
        print("|---" * 7 + "|", flush=True)
        runs = [
            subprocess.run([sys.executable, __file__, "--one", name])
            for name in sys.argv[1:] or CONTESTS
        ]
        sys.exit(max(run.returncode for run in runs))
