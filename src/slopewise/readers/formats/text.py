"""From a file's bytes to chunks of whole lines."""

from __future__ import annotations

import codecs
import io
from collections.abc import Iterator
from pathlib import Path

from slopewise.errors import InputError, option
from slopewise.readers.formats.archives import unpacked

CHUNK_BYTES = 13 << 20
MAX_LINE_BYTES = 8 << 20


def chunks(path: Path, title: str, encoding: str | None, size: int = 0) -> Iterator[bytes]:
    """The text as UTF-8, in whole lines that end in "\\n", without any empty ones at its end."""
    with unpacked(path, title) as stream:
        utf8 = codecs.lookup(encoding or "utf-8").name.startswith("utf-8")
        text = None if utf8 else io.TextIOWrapper(stream, encoding, newline="")

        def read(count: int) -> bytes:
            try:
                return text.read(count).encode() if text else stream.read(count)
            except UnicodeError:
                raise undecodable(title, encoding) from None

        rest, data = b"", read(max(size or CHUNK_BYTES, 4)).removeprefix(codecs.BOM_UTF8)
        while data:
            if b"\r" in data:
                for _ in range(2):
                    data += read(1) if data.endswith(b"\r") else b""
                data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            cut = data.rfind(b"\n") + 1
            if data.startswith(b"\n\n", max(cut - 2, 0)) or cut == 1:  # the file may end here
                cut = len(data[:cut].rstrip(b"\n"))
                cut += bool(cut)
            if len(rest) + (data.find(b"\n") if cut else len(data)) > MAX_LINE_BYTES:
                raise InputError(
                    f"{title} has a line, or a run of empty lines, of over 8 MB. It is not a table."
                )
            if cut:
                yield b"".join([rest, memoryview(data)[:cut]])
            rest, data = data[cut:] if cut else rest + data, read(size or CHUNK_BYTES)
        if rest := rest.rstrip(b"\x1a\n"):
            yield rest + b"\n"


def undecodable(title: str, encoding: str | None) -> InputError:
    return InputError(
        f"{title} is not {encoding or 'UTF-8'} text. If it is text, name its encoding, as in "
        f"{option('encoding', 'utf-8' if encoding else 'cp1252')}: cp1252 is Western European "
        'Windows, cp949 Korean, and utf-16 a spreadsheet\'s "Unicode text".'
    )


def decode(data: bytes, title: str, encoding: str | None) -> str:
    try:
        text = data.decode()
    except UnicodeDecodeError:
        raise undecodable(title, encoding) from None
    if "\0" in text:
        raise InputError(
            f"{title} holds zero bytes, which text does not. If it is UTF-16, pass "
            f"{option('encoding', 'utf-16-le')}."
        )
    return text
