"""The bytes of a file, or of the one table that it holds in compressed form."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

from slopewise.errors import InputError, listing

#: Tables shrink by a factor of 3 to 30 when they are compressed. A file that is held in memory may
#: unpack to this many times its size, or to `ALWAYS_UNPACKED` bytes if that is more.
MAX_SWELLING = 100
ALWAYS_UNPACKED = 32_000_000
#: How much is read at a time from a compressed file, and how much is unpacked between two looks
#: at its swelling.
BLOCK_BYTES = 1 << 16
UNPACKED_BLOCK_BYTES = 1 << 20

ZIP = b"PK\x03\x04"
_GZIP = b"\x1f\x8b"
_XZ = b"\xfd7zXZ"
#: A block size from 1 to 9, then the mark of a first block or of an empty stream.
_BZIP2 = re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)")
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}
#: The documents that an archive may hold beside its table.
_DOCUMENT = re.compile(
    r"(?i)(read_?me([-_ ][^.]*)?|licen[cs]e(-[^.]*)?)(\.(txt|md|rst|rtf|pdf|html?|docx?|1st))?"
)
_ARCHIVE_ERRORS = (
    EOFError,
    RuntimeError,
    UnicodeDecodeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
)


class _Streams(io.RawIOBase):
    """Compressed streams that follow each other, with any zero padding between them.

    `bz2.open` and `lzma.open` take padding or a damaged later stream for the end of the file, and
    so lose rows in silence.
    """

    def __init__(self, file: IO[bytes], new_decompressor: Callable[[], Any]) -> None:
        self.file = file
        self.new_decompressor = new_decompressor
        self.decompressor = new_decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data:
            packed = b""
            if self.decompressor.eof:
                packed = self._next_stream()
                if not packed:
                    return 0
                self.decompressor = self.new_decompressor()
            elif self.decompressor.needs_input:
                packed = self.file.read(BLOCK_BYTES)
                if not packed:
                    raise EOFError("it ends before its last stream does")
            data = self.decompressor.decompress(packed, len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _next_stream(self) -> bytes:
        """Its first bytes, or none at the end of the file."""
        start = self.decompressor.unused_data.lstrip(b"\0")
        while not start:
            block = self.file.read(BLOCK_BYTES)
            if not block:
                break
            start = block.lstrip(b"\0")
        return start


@contextmanager
def _opened(path: Path, title: str) -> Iterator[io.BufferedReader]:
    try:
        with path.open("rb") as file:
            yield file
    except (OSError, *_ARCHIVE_ERRORS) as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"Cannot read {title}: {error.strerror}.") from error
        reason = str(error).rstrip(".")
        raise InputError(f"{title} is a damaged or locked archive: {reason}.") from error


def _unpacking(file: io.BufferedReader, title: str) -> Any:
    """A stream of the unpacked bytes, which is `file` itself unless that is compressed."""
    start = file.peek(10)
    if start.startswith(_GZIP):
        return gzip.open(file)
    if start.startswith(_XZ):
        return io.BufferedReader(_Streams(file, lzma.LZMADecompressor))
    if _BZIP2.match(start):
        return io.BufferedReader(_Streams(file, bz2.BZ2Decompressor))
    if start.startswith(ZIP):
        archive = zipfile.ZipFile(file)
        if not _WORKBOOK_MEMBERS.intersection(archive.namelist()):
            return archive.open(_table_member(archive, title))
        file.seek(0)
    return file


def _table_member(archive: zipfile.ZipFile, title: str) -> zipfile.ZipInfo:
    files = [member for member in archive.infolist() if _is_visible_file(member.filename)]
    tables = [member for member in files if not _is_document(member.filename)]
    if len(tables) != 1:
        names = listing(member.filename for member in tables or files) or "no file"
        raise InputError(f"{title} holds {names}, not one table. Unpack it.")
    return tables[0]


def _is_document(name: str) -> bool:
    return bool(_DOCUMENT.fullmatch(PurePosixPath(name).name))


def _is_visible_file(name: str) -> bool:
    parts = [part for part in PurePosixPath(name).parts if part != ".."]
    hidden = any(part.startswith(".") or part == "__MACOSX" for part in parts)
    return not hidden and not name.endswith("/")


@contextmanager
def unpacked(path: Path, title: str) -> Iterator[IO[bytes]]:
    with _opened(path, title) as file:
        yield _unpacking(file, title)


def is_compressed(path: Path, title: str) -> bool:
    with _opened(path, title) as file:
        return _unpacking(file, title) is not file


def read_whole(path: Path, title: str) -> bytes:
    """All the unpacked bytes. A file that swells is refused as soon as that shows."""
    with _opened(path, title) as file:
        stream = _unpacking(file, title)
        if stream is file:
            return file.read()
        start = file.tell()
        content = io.BytesIO()
        while block := stream.read(UNPACKED_BLOCK_BYTES):
            content.write(block)
            if _swells(packed=file.tell() - start, unpacked=content.tell()):
                raise InputError(
                    f"{title} unpacks to over {MAX_SWELLING} times its size, which is the limit "
                    "for a format that is read whole into memory. Unpack it first."
                )
        return content.getvalue()


def _swells(*, packed: int, unpacked: int) -> bool:
    return unpacked > max(ALWAYS_UNPACKED, MAX_SWELLING * packed)


def check_zip(content: bytes, title: str) -> None:
    """A workbook is a zip archive, whose checksums its own reader does not look at."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            size = sum(member.file_size for member in archive.infolist())
            if _swells(packed=len(content), unpacked=size):
                raise zipfile.BadZipFile(f"it unpacks to over {MAX_SWELLING} times its size")
            damaged = archive.testzip()
            if damaged:
                raise zipfile.BadZipFile(f"{damaged} does not match its checksum")
    except (OSError, ValueError, *_ARCHIVE_ERRORS) as error:
        raise InputError(f"{title} is a damaged or locked workbook: {error}.") from error
