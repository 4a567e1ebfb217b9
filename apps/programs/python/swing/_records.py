"""Swing's record protocol: a JSON object on one line, and then the binary data that it lists."""

from __future__ import annotations

import json
import os
import re
import sys
import threading
from collections import deque
from typing import Any, NamedTuple

Record = dict[str, Any]
#: A key as JSON writes one that was no string.
_CONVERTED_KEY = re.compile(r'"(?:-?[0-9][-+.e0-9]*|true|false|null)": ')


class Origin(NamedTuple):
    """The source tuple that a value stems from: its input's name, and its number there."""

    source: str
    seq: int


class Link:
    """This process's connection to Swing."""

    current: Link | None = None

    def __init__(self) -> None:
        # The copies are not inherited, so no child process can write a record.
        incoming, outgoing = int(os.environ["SWING_IN"]), int(os.environ["SWING_OUT"])
        self.incoming, self.outgoing = open(os.dup(incoming), "rb"), open(os.dup(outgoing), "wb")  # noqa: SIM115
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), incoming)
        os.dup2(2, outgoing)
        self.origins: list[Origin] = []
        #: Records that came while a picture was awaited.
        self.early: deque[Record] = deque()
        self.turn = threading.Lock()
        Link.current = self

    def receive(self) -> Record | None:
        """The next record, or None once the run has ended."""
        return self.early.popleft() if self.early else self.read()

    def read(self) -> Record | None:
        line = self.incoming.readline()
        if not line:
            return None
        record: Record = json.loads(line)
        record["raw"] = line, [self.incoming.read(length) for length in record.get("bytes", ())]
        return as_it_came(record) if "bytes" in record else record

    def send(self, record: Record) -> None:
        """Sends nothing if the record cannot be encoded."""
        data: list[bytes] = []
        line = json.dumps(record, default=lambda value: _plain(value, data), allow_nan=False, ensure_ascii=False)
        if _CONVERTED_KEY.search(line):
            json.loads(line, object_pairs_hook=_check_keys)
        if data:
            line = f'{line[:-1]},"bytes":{[len(part) for part in data]}}}'
        self.outgoing.writelines([line.encode(errors="backslashreplace"), b"\n", *data])
        self.outgoing.flush()


def as_it_came(record: Record) -> Record:
    """A record that was read, without the changes that a function has made to it."""
    line, data = record["raw"]
    fresh = json.loads(line, object_hook=(lambda fields: _revive(fields, data)) if data else None)
    return {**fresh, "raw": record["raw"]}


def snapshot(value: Any) -> Any:
    """What travels of a value, safe from later changes to it."""
    if value is None or isinstance(value, (str, int, float, bytes)):
        return value
    if isinstance(value, dict):
        return {key: snapshot(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [snapshot(item) for item in value]
    if isinstance(value, (bytearray, memoryview)):
        return bytes(value)
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.ndarray):
        return value.copy()
    fields = _fields(value)
    return value if fields is None else snapshot(fields)


def _check_keys(pairs: list[tuple[str, Any]]) -> None:
    seen = set()
    for key, _ in pairs:
        if key in seen:
            raise ValueError(f"a dict's keys travel as strings, and two of this one's would both be {key!r}")
        seen.add(key)


def _fields(value: Any) -> Record | None:
    """Those of a dataclass."""
    dataclasses = sys.modules.get("dataclasses")
    if dataclasses and dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def _plain(value: Any, data: list[bytes]) -> Any:
    if isinstance(value, (bytes, bytearray, memoryview)):
        data.append(bytes(value))
        return {"$bytes": len(data) - 1}
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, (numpy.generic, numpy.ndarray)):
        if value.dtype.kind in "OVT":
            raise TypeError(f"numpy's dtype {value.dtype} cannot travel: use an array for each field, or .tolist()")
        if isinstance(value, numpy.generic):
            return value.item()
        if type(value) not in (numpy.ndarray, numpy.memmap):
            raise TypeError(f"a {type(value).__name__} is more than its data, and cannot travel: use plain arrays")
        return {"$array": value.tobytes(), "dtype": value.dtype.str, "shape": value.shape}
    if (fields := _fields(value)) is not None:
        return fields
    raise TypeError(f"a {type(value).__name__} cannot travel: use what JSON has, bytes or a numpy array")


def _revive(fields: Record, data: list[bytes]) -> Any:
    if fields.keys() == {"$bytes"}:
        return data[fields["$bytes"]]
    if fields.keys() == {"$array", "dtype", "shape"}:
        return _array(fields["$array"], fields["dtype"], fields["shape"])
    return fields


def _array(data: bytes, dtype: str, shape: list[int]) -> Any:
    import numpy

    return numpy.frombuffer(bytearray(data), dtype).reshape(shape)


def origin() -> Origin:
    """Where the value that is being worked on comes from."""
    first, *others = origins()
    if others:
        raise RuntimeError("each value of a batch has an origin of its own: use swing.origins()")
    return first


def origins() -> list[Origin]:
    """Where each value of the batch that is being worked on comes from."""
    if Link.current is None or not Link.current.origins:
        raise RuntimeError("only a unit or a sink that Swing has called has an origin")
    return list(Link.current.origins)


def pixels(frame: dict[str, Any]) -> Any:
    """A video frame's picture, as a numpy array of height x width x RGB bytes."""
    link = Link.current
    if link is None:
        raise RuntimeError("Swing decodes frames only for an app that it runs; in a test, use swing.run")
    with link.turn:
        link.send({"decode": True, "jpeg": frame["jpeg"]})
        while "seq" in (picture := link.read() or {"error": "the run has ended"}):
            link.early.append(picture)
    if "error" in picture:
        raise ValueError(picture["error"])
    return _array(picture["rgb"], "uint8", [picture["height"], picture["width"], 3])
