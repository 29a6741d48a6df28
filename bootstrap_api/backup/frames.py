"""The file's form: a line that names the format, then frames of compressed JSON, each sealed.

A frame is bound to its file and its place, and the last is `null`. So whatever is cut off, changed,
repeated or reordered is noticed.
"""

import itertools
import json
import re
import secrets
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any

from bootstrap_api import limits, sealing
from bootstrap_api.errors import Refusal

MAGIC = b"bootstrap-api backup "
_FORMAT = 1
_FIRST_LINE = re.compile(MAGIC + rb"(\d+)\b")
_LENGTH_BYTES = 4
_LONGEST_FRAME = 256 * limits.MIB


def write_frames(file: IO[bytes], values: Iterable[Any]) -> None:
    first_line = MAGIC + f"{_FORMAT} {secrets.token_hex(16)}\n".encode()
    file.write(first_line)
    for place, value in enumerate(itertools.chain(values, [None])):
        frame = sealing.seal(zlib.compress(json.dumps(value).encode(), 1), _context(first_line, place))
        file.write(len(frame).to_bytes(_LENGTH_BYTES) + frame)


def read_frames(file: IO[bytes]) -> Iterator[Any]:
    first_line = file.readline(100)
    if not (match := _FIRST_LINE.match(first_line)):
        raise Refusal("This is not a backup of bootstrap-api.")
    if int(match[1]) > _FORMAT:
        raise Refusal(
            f"This backup has format {int(match[1])}. Restore it with the newer release that made it."
        )
    for place in itertools.count():
        frame = _read(file, int.from_bytes(_read(file, _LENGTH_BYTES)))
        try:
            value = json.loads(zlib.decompress(sealing.unseal(frame, _context(first_line, place))))
        except sealing.UnknownKey:
            raise Refusal(
                f"This backup was encrypted with another key, whose id is {sealing.key_id(frame)}. Put that "
                "key in the data folder's encryption-key, or in BOOTSTRAP_API_ENCRYPTION_KEYS."
            ) from None
        except sealing.CannotUnseal:
            raise Refusal("This backup is damaged.") from None
        if value is None:
            return
        yield value


def _read(file: IO[bytes], length: int) -> bytes:
    if length > _LONGEST_FRAME:
        raise Refusal("This backup is damaged.")
    if len(data := file.read(length)) < length:
        raise Refusal("This backup is truncated: its end is missing.")
    return data


def _context(first_line: bytes, place: int) -> bytes:
    return first_line + place.to_bytes(8)
