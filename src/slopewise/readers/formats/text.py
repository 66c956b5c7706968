"""From a file's bytes to chunks of whole lines."""

from __future__ import annotations

import codecs
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from slopewise.errors import InputError, option
from slopewise.readers.formats.archives import unpacked

#: Enough for parsing to outweigh the fixed cost of a chunk, while several fit in little memory.
CHUNK_BYTES = 13 << 20
#: A file without line breaks would otherwise be gathered whole.
MAX_LINE_BYTES = 8 << 20
#: DOS programs end a file with this.
_END_OF_FILE = b"\x1a"


def chunks(path: Path, title: str, encoding: str | None, size: int = 0) -> Iterator[bytes]:
    """The text as UTF-8, in whole lines that end in "\\n", without any empty ones at its end."""
    rest = b""
    for block in _blocks(path, title, encoding, size or CHUNK_BYTES):
        cut = _end_of_lines(block)
        first_line_length = block.find(b"\n") if cut else len(block)
        if len(rest) + first_line_length > MAX_LINE_BYTES:
            raise InputError(
                f"{title} has a line, or a run of empty lines, of over 8 MB. It is not a table."
            )
        if cut:
            yield b"".join([rest, memoryview(block)[:cut]])
            rest = block[cut:]
        else:
            rest += block
    rest = rest.rstrip(_END_OF_FILE + b"\n")
    if rest:
        yield rest + b"\n"


def _blocks(path: Path, title: str, encoding: str | None, size: int) -> Iterator[bytes]:
    """The text as UTF-8 with "\\n" for each line break, cut anywhere."""
    with unpacked(path, title) as stream:
        read = _utf8_reader(stream, encoding)
        try:
            block = read(max(size, len(codecs.BOM_UTF8) + 1)).removeprefix(codecs.BOM_UTF8)
            while block:
                if b"\r" in block:
                    for _ in range(2):  # so that no block ends inside "\r\r\n"
                        if block.endswith(b"\r"):
                            block += read(1)
                    for line_break in (b"\r\r\n", b"\r\n", b"\r"):
                        block = block.replace(line_break, b"\n")
                yield block
                block = read(size)
        except UnicodeError:
            raise undecodable(title, encoding) from None


def _utf8_reader(stream: IO[bytes], encoding: str | None) -> Callable[[int], bytes]:
    if codecs.lookup(encoding or "utf-8").name.startswith("utf-8"):
        return stream.read
    text = io.TextIOWrapper(stream, encoding, newline="")
    return lambda count: text.read(count).encode()


def _end_of_lines(block: bytes) -> int:
    """Where the last whole line that is not empty ends, or 0. Empty ones may end the file."""
    end = block.rfind(b"\n") + 1
    if end > 1 and not block.endswith(b"\n\n", 0, end):
        return end
    length = len(block[:end].rstrip(b"\n"))
    if not length:
        return 0
    return length + 1


def undecodable(title: str, encoding: str | None) -> InputError:
    example = "utf-8" if encoding else "cp1252"
    return InputError(
        f"{title} is not {encoding or 'UTF-8'} text. If it is text, name its encoding, as in "
        f"{option('encoding', example)}: cp1252 is Western European "
        'Windows, cp949 Korean, and utf-16 a spreadsheet\'s "Unicode text".'
    )


def decode(data: bytes, title: str, encoding: str | None) -> str:
    """Of bytes from `chunks`. `encoding` is the file's own, which only a message needs."""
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
