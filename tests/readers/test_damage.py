"""Damaged files give a result or an InputError. benchmarks/damage.py tries more, and times them."""

import damage
import pytest
import xlsxwriter

import slopewise as sw

#: Each file of these formats is read by a process of its own, which takes long to start.
ISOLATED = ("xls", "ods", "stata", "spss", "sas")
#: Most of these crash a library's reader, or make it swell or panic.
CHOSEN = [("spss", 175), ("xls", 220), ("xls", 357), ("xlsx", 286), ("parquet", 273)]
CHOSEN += [("ods", 0), ("stata", 0), ("sas7bdat", 0), ("arrow-file", 246)]


def test_damaged_files_of_every_format(tmp_path):
    cases = list(CHOSEN)
    for name in damage.write_samples(tmp_path):
        if not name.startswith(ISOLATED):
            cases += [(name, seed) for seed in range(15)]
    outcomes = {case: result[0] for case, result in damage.run_cases(tmp_path, cases).items()}
    assert {case: said for case, said in outcomes.items() if said not in damage.ACCEPTED} == {}
    assert set(outcomes.values()) == set(damage.ACCEPTED)


@pytest.mark.parametrize(("row", "column"), [(5, 700), (1_000_000, 16_000)])
def test_a_cell_far_from_the_table(row, column, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["x", 1, 2, 3])
        sheet.write_column(0, 1, ["y", 2, 4, 7])
        sheet.write(row, column, "stray")
    with pytest.raises(sw.InputError, match=r"cells.* far "):
        sw.fit(tmp_path / "book.xlsx")
