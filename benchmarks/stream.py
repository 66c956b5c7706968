"""Time and peak memory of the command line on a 3 GB CSV and on a tenth of it. Needs Unix."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PIECE_ROWS = 1_820_000


def write(folder):
    import polars as pl
    import synthetic

    X, y = synthetic.problem("absolute", PIECE_ROWS, 20)
    with open(Path(folder, "large.csv"), "wb") as large:
        for piece in range(10):
            noise = 0.01 * piece  # so that no row comes twice
            table = pl.DataFrame(X * (1 + noise / 10), orient="row").with_columns(
                up=(y > 0) * 1, y=y + noise
            )
            table.write_csv(large, include_header=not piece, float_precision=4)
    table.write_csv(Path(folder, "tenth.csv"), float_precision=4)


def measure(path, options):
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "slopewise", "fit", path, *options], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - began, usage.ru_maxrss / 1e3


if __name__ == "__main__" and sys.argv[1:]:
    write(sys.argv[1])
elif __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, __file__, folder], check=True
        )  # or its peak would be inherited
        print(f"{os.path.getsize(Path(folder, 'large.csv')) / 1e9:.2f} GB")
        for loss, other in (("squared", "up"), ("logistic", "y"), ("absolute", "up")):
            options = ["--loss", loss, "--drop", other]
            (small, _), (large, peak) = (
                measure(Path(folder, name), options) for name in ("tenth.csv", "large.csv")
            )
            print(
                f"{loss}: {large:.1f} s, {large / small:.1f} times the tenth's {small:.1f} s; "
                f"peak {peak:.0f} MB",
                flush=True,
            )
