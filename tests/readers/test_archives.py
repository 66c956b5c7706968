"""An archive gives all the rows of the right table, or a refusal."""

import bz2
import gzip
import io
import lzma
import zipfile

import pytest

import slopewise as sw

FIRST = b"x,y\n" + b"".join(b"%d,%d\n" % (k, k % 7) for k in range(50))
SECOND = b"".join(b"%d,%d\n" % (k, k % 5) for k in range(50))


@pytest.mark.parametrize("level", range(1, 10))
def test_every_level_of_bzip2(level, write):
    assert sw.fit(write(bz2.compress(FIRST, level))).rows == 50


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
@pytest.mark.parametrize("padding", [0, 4, 100_000])
def test_streams_that_follow_each_other(module, padding, write):
    streams = [module.compress(text) + bytes(padding) for text in (FIRST, b"", SECOND)]
    assert sw.fit(write(b"".join(streams))).rows == 100


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
@pytest.mark.parametrize("place", [0, 2, 30, -3, None])
def test_a_damaged_second_stream_is_refused(module, place, write):
    second = bytearray(module.compress(SECOND))
    if place is None:
        del second[-9:]
    else:
        second[place] ^= 0x55
    with pytest.raises(sw.InputError, match="damaged"):
        sw.fit(write(module.compress(FIRST) + second))


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.mark.parametrize(
    "name",
    ["licensed_drivers.csv", "license_plates.txt", "licenses.txt", "./a.csv", "d/readme.csv"],
)
def test_the_table_in_a_zip(name, write):
    documents = dict.fromkeys(["./README.md", "LICENSE", "d/.DS_Store", "__MACOSX/a.csv"], "1,2")
    assert sw.fit(write(zipped(documents | {name: FIRST}))).rows == 50
    with pytest.raises(sw.InputError, match="not one table"):
        sw.fit(write(zipped({name: FIRST, "codes.csv": FIRST})))


def test_an_archive_within_an_archive_is_named(write):
    with pytest.raises(sw.InputError, match="within an archive"):
        sw.fit(write(zipped({"a.csv.gz": gzip.compress(FIRST)})))


def test_an_empty_zip_is_named(write):
    with pytest.raises(sw.InputError, match="an empty zip archive"):
        sw.fit(write(zipped({})))
