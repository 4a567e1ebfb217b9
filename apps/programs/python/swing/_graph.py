"""Wiring: a graph is only described here. Swing checks it, and decides what runs where."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, overload

from ._records import Record

Function = Callable[..., Any]
#: Answers one of Swing's records.
Handler = Callable[[Record], Record]


@dataclass
class Node:
    """A table of a graph file, and what serves it if it is written in Python."""

    section: str
    name: str
    keys: dict[str, Any]
    #: The files and lines that led to it, the outermost first.
    calls: list[tuple[str, int]]
    #: Runs once in each process that serves the node.
    start: Callable[[], Any] | None


class Graph:
    """An app. `rate` is the tuples a second that each source needs served, and `span` how late a live one may be."""

    def __init__(self, *, rate: float | None = None, span: str | float | None = None) -> None:
        self.settings = {"rate": rate, "span": span}
        self.nodes: list[Node] = []

    def source(self, name: str, use: str = "lines", **options: Any) -> Stream:
        """A bundled source, which reads each `--input`: `lines`, `json`, `video`, `speech` or `sensors`."""
        return self._add("source", name, {"use": use, "options": _options(options)})

    @overload
    def generator(self, function: Function, *, name: str | None = None, live: bool = False) -> Stream: ...
    @overload
    def generator(self, *, name: str | None = None, live: bool = False) -> Callable[[Function], Stream]: ...
    def generator(self, function: Function | None = None, *, name: str | None = None, live: bool = False) -> Any:
        """A source of what a function yields. It is called for each `--input`, or once if it takes no argument."""

        def add(function: Function) -> Stream:
            keys = {"input": bool(inspect.signature(function).parameters)}
            return self._add("source", name or self._name(function), keys, lambda: (function, live), function)

        return add(function) if function else add

    def _name(self, named: object) -> str:
        """A function's own name, with a number if that is taken."""
        stem = (named if isinstance(named, str) else getattr(named, "__name__", "unit")).strip("<>")
        taken = {node.name for node in self.nodes}
        return next(name for name in [stem, *(f"{stem}-{n}" for n in range(2, len(taken) + 3))] if name not in taken)

    def _add(
        self,
        section: str,
        name: str,
        keys: dict[str, Any],
        start: Callable[[], Any] | None = None,
        function: Function | None = None,
    ) -> Stream:
        calls = [(call.filename, call.lineno or 1) for call in traceback.extract_stack()]
        self.nodes.append(Node(section, name, keys, calls, start))
        return Stream(self, [name], function)


class Stream:
    """The values that leave a node. Use it twice to fan out. A decorated function becomes one, and can still be called.

    Each way to add a function takes it as an argument or as a decorator, with these options:

    - `name`: the node's name, in place of the function's.
    - `setup`: a function that runs once for each slot. What it returns is the function's last argument.
    - `on`: the names of the only devices that may host it.
    - `pure`: it has no side effects, so two devices may be given the same value.
    """

    def __init__(self, graph: Graph, names: list[str], function: Function | None = None) -> None:
        self._graph, self._names, self._function = graph, names, function

    def __call__(self, *arguments: Any) -> Any:
        if self._function is None:
            raise TypeError("this stream is not a function's")
        return self._function(*arguments)

    @overload
    def map(self, function: Function, **options: Any) -> Stream: ...
    @overload
    def map(self, **options: Any) -> Callable[[Function], Stream]: ...
    def map(self, function: Function | None = None, **options: Any) -> Any:
        """Passes on what the function returns, unless that is None."""
        return self._each("unit", function, lambda _, result: _one(result), **options)

    @overload
    def filter(self, function: Function, **options: Any) -> Stream: ...
    @overload
    def filter(self, **options: Any) -> Callable[[Function], Stream]: ...
    def filter(self, function: Function | None = None, **options: Any) -> Any:
        """Passes on the values for which the function is true."""
        return self._each("unit", function, lambda value, keep: [value] if keep else [], **options)

    @overload
    def flat_map(self, function: Function, **options: Any) -> Stream: ...
    @overload
    def flat_map(self, **options: Any) -> Callable[[Function], Stream]: ...
    def flat_map(self, function: Function | None = None, **options: Any) -> Any:
        """Passes on each value that the function returns or yields."""
        return self._each("unit", function, lambda _, results: _many(results), **options)

    @overload
    def stateful(self, kind: Function, **options: Any) -> Stream: ...
    @overload
    def stateful(self, **options: Any) -> Callable[[Function], Stream]: ...
    def stateful(self, kind: Function | None = None, **options: Any) -> Any:
        """One object of a class sees every value in order; with `per_source=True`, one object for each input.

        Its `process(value)` returns or yields the values to pass on. So does its `end()`, if it has one, which is
        called when an input has ended.
        """

        def add(
            kind: Function, *, name: str | None = None, per_source: bool = False, on: Sequence[str] | None = None
        ) -> Stream:
            def start() -> Handler:
                unit = kind()
                end = getattr(unit, "end", list)
                return lambda record: {"values": _many(end() if record.get("end") else unit.process(record["value"]))}

            keys = {"from": self._names, "per-source" if per_source else "stateful": True, "on": on}
            return self._graph._add("unit", name or self._graph._name(kind), keys, start, kind)

        return add(kind, **options) if kind else lambda kind: add(kind, **options)

    def use(self, part: str, *, name: str | None = None, on: Sequence[str] | None = None, **options: Any) -> Stream:
        """A bundled unit: `faces`, `transcribe` or `translate`."""
        keys = {"from": self._names, "use": part, "on": on, "options": _options(options)}
        return self._graph._add("unit", name or self._graph._name(part), keys)

    def merge(self, *others: Stream) -> Stream:
        """The values of all these streams."""
        return Stream(self._graph, [name for stream in (self, *others) for name in stream._names])

    def join(self, other: Stream, *, name: str | None = None) -> Stream:
        """Pairs two nodes' values by their number, as `{"LEFT": [values], "RIGHT": [values]}` under the nodes' names."""
        return self._graph._add("unit", name or self._graph._name("join"), {"join": self._names + other._names})

    def print(self, name: str = "results", use: str = "print") -> None:
        """A sink for `--output`, or stdout. With `use="captions"`, it writes subtitles too."""
        self._graph._add("sink", name, {"from": self._names, "use": use})

    @overload
    def sink(self, function: Function, **options: Any) -> Stream: ...
    @overload
    def sink(self, **options: Any) -> Callable[[Function], Stream]: ...
    def sink(self, function: Function | None = None, **options: Any) -> Any:
        """Calls the function with each result, in order. An exception ends the run."""
        return self._each("sink", function, lambda _, __: [], **options)

    def _each(
        self,
        section: str,
        function: Function | None,
        values: Callable[[Any, Any], list[Any]],
        *,
        name: str | None = None,
        setup: Callable[[], Any] | None = None,
        on: Sequence[str] | None = None,
        pure: bool = False,
    ) -> Any:
        def add(function: Function) -> Stream:
            def start() -> Handler:
                made = [setup()] if setup else []
                return lambda record: {"values": values(record["value"], function(record["value"], *made))}

            keys = {"from": self._names, "on": on, "pure": pure or None}
            return self._graph._add(section, name or self._graph._name(function), keys, start, function)

        return add(function) if function else add


def _options(options: dict[str, Any]) -> dict[str, Any] | None:
    return {name.replace("_", "-"): value for name, value in options.items()} or None


def _one(result: Any) -> list[Any]:
    return [] if result is None else [result]


def _many(results: Iterable[Any] | None) -> list[Any]:
    if isinstance(results, (str, bytes, dict)):
        raise TypeError(f"a {type(results).__name__} would be passed on in pieces: return a list, or use yield")
    return [] if results is None else list(results)
