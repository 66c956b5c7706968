"""Stata, SPSS and SAS files."""

from __future__ import annotations

__lazy_modules__ = ["slopewise.readers.formats.isolation", "slopewise.readers.formats.native"]

import codecs
import re
from collections.abc import Sequence
from importlib.util import find_spec

import polars as pl

from slopewise.errors import import_extra, option
from slopewise.readers.columns import label_of
from slopewise.readers.declared import Declaration, TimeScale, ValueLabels
from slopewise.readers.formats.archives import read_whole
from slopewise.readers.formats.base import File
from slopewise.readers.formats.columnar import Columnar, Contents
from slopewise.readers.formats.isolation import ReaderFailed, call_isolated
from slopewise.readers.formats.native import Variable, read_variables

_SPSS_ORIGIN = "1582-10-14"


class Statistical(Columnar):
    """Missing codes are missing values. Labelled codes and dates stay numbers; see `declared`."""

    #: The function of pyreadstat, and the meaning of each display format, by the first pattern
    #: that matches all of it.
    function: str
    scales: Sequence[tuple[str, TimeScale]]

    def open(self, file: File) -> Contents:
        if find_spec("pyreadstat") is None:  # only the child process needs to import it
            import_extra("pyreadstat", "readstat")
        content = read_whole(file.path, file.title)
        encoding = file.options.encoding and _iconv_name(file.options.encoding)
        try:
            variables = call_isolated(
                read_variables, content, self.function, encoding, libraries=["pyreadstat"]
            )
        except ReaderFailed as error:
            self.remedy = (
                " If its text is in another encoding, name that, as in "
                f"{option('encoding', 'cp1252')}."
            )
            raise error from None
        self.series = {}
        declared = {}
        for name, variable in variables.items():
            if isinstance(variable["data"], list):
                self.series[name] = pl.Series(variable["data"], dtype=pl.String)
            else:
                self.series[name] = pl.Series(variable["data"], nan_to_null=True)
            declaration = self._declaration(variable, self.series[name])
            if declaration:
                declared[name] = declaration
        rows = max(map(len, self.series.values()), default=0)
        return Contents(list(variables), rows, declared=declared)

    def column(self, stored: str, *, verbatim: bool) -> pl.Series:
        return self.series[stored]

    def _declaration(self, variable: Variable, series: pl.Series) -> Declaration | None:
        """A display format counts for numbers, unless every one of them has a label."""
        labels = _value_labels(variable, series)
        if series.dtype == pl.String or (labels and labels.complete):
            return labels
        for pattern, scale in self.scales:
            if re.fullmatch(pattern, variable["format"]):
                return scale
        return labels


def _value_labels(variable: Variable, series: pl.Series) -> ValueLabels | None:
    is_text = series.dtype == pl.String
    # Stata's missing codes, which are letters, may have labels too.
    codes = sorted(code for code in variable["labels"] if isinstance(code, str) == is_text)
    if not codes:
        return None
    spell = str if is_text else label_of
    labels = {spell(code): variable["labels"][code] for code in codes}
    return ValueLabels(labels, complete=set(series.drop_nulls().unique()) <= set(codes))


def _iconv_name(encoding: str) -> str:
    """Python and iconv spell some encodings differently, such as latin_1 and ISO8859-1."""
    name = codecs.lookup(encoding).name.removesuffix("-sig").upper()
    return name.replace("EUC_", "EUC-").replace("MAC-ROMAN", "MACINTOSH")


class Stata(Statistical):
    function = "read_dta"
    scales = (
        (r"%-?t[cC]([Hh][Hh]|MM|SS|[AaPp]\.?[Mm]|[s:._ ])+", TimeScale("clock", "millisecond")),
        (r"%-?t[cC].*", TimeScale("datetime", "millisecond")),
        (r"%-?t?d.*", TimeScale("date", "day")),
        (r"%-?tw.*", TimeScale("date", "week")),
        (r"%-?tm.*", TimeScale("date", "month")),
        (r"%-?tq.*", TimeScale("date", "quarter")),
        (r"%-?th.*", TimeScale("date", "half")),
    )


class Spss(Statistical):
    function = "read_sav"
    scales = (
        (r"([AEJS]?DATE|QYR|MOYR|WKYR)[\d.]*", TimeScale("date", "second", _SPSS_ORIGIN)),
        (r"(DATETIME|YMDHMS)[\d.]*", TimeScale("datetime", "second", _SPSS_ORIGIN)),
        (r"[DM]?TIME[\d.]*", TimeScale("duration", "second")),
    )


class Sas(Statistical):
    function = "read_sas7bdat"
    scales = (
        (
            r"(DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YYQC)|NLDATM|(B|E|IS)8601D[TNZX])"
            r"[\d.]*",
            TimeScale("datetime", "second"),
        ),
        (
            r"(DATE|NLDATE|(WEEK|WORD)DAT[EX]|JULIAN|MONYY|YYMON|(B|E|IS)8601DA"
            r"|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?)[\d.]*",
            TimeScale("date", "day"),
        ),
        (r"(TIME|HHMM|MMSS)[\d.]*", TimeScale("duration", "second")),
        (r"(TOD|TIMEAMPM|(B|E|IS)8601TM)[\d.]*", TimeScale("clock", "second")),
    )


class SasTransport(Sas):
    function = "read_xport"
