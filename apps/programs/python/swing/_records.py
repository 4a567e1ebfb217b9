"""Swing's record protocol: a JSON object on one line, and then the binary data that it lists."""

from __future__ import annotations

import json
import os
import sys
import threading
from collections import deque
from typing import Any, NamedTuple

Record = dict[str, Any]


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
        if "bytes" not in record:
            return record
        data = [self.incoming.read(length) for length in record["bytes"]]
        with_data: Record = json.loads(line, object_hook=lambda fields: _revive(fields, data))
        return with_data

    def send(self, record: Record) -> None:
        """Sends nothing if the record cannot be encoded."""
        data: list[bytes] = []
        line = json.dumps(record, default=lambda value: _plain(value, data), allow_nan=False, ensure_ascii=False)
        if data:
            line = f'{line[:-1]},"bytes":{[len(part) for part in data]}}}'
        self.outgoing.writelines([line.encode(errors="backslashreplace"), b"\n", *data])
        self.outgoing.flush()


def _plain(value: Any, data: list[bytes]) -> Any:
    if isinstance(value, (bytes, bytearray, memoryview)):
        data.append(bytes(value))
        return {"$bytes": len(data) - 1}
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.generic):
        return value.item()
    if numpy and isinstance(value, numpy.ndarray) and value.dtype.kind not in "OV":
        return {"$array": value.tobytes(), "dtype": value.dtype.str, "shape": value.shape}
    dataclasses = sys.modules.get("dataclasses")
    if dataclasses and dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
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
