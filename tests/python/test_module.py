"""The module as the wheel installs it. `check-wheel.sh` runs these."""

import json
import math
import sys
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pytest
import swing
from swing._state import pack, unpack
from word_count import counts, words


def test_the_module_is_the_installed_one_and_has_its_types() -> None:
    package = Path(swing.__file__).parent
    assert package.is_relative_to(sys.prefix) and (package / "py.typed").exists()


def test_a_function_can_be_called() -> None:
    assert words("A b") == ["a", "b"]
    assert counts(1, "a") == (2, {"word": "a", "count": 2})


def test_an_app_runs() -> None:
    rows = swing.run("word_count.py", lines=["A b", "a"])
    assert [(row["seq"], row["word"], row["count"]) for row in rows] == [(0, "a", 1), (0, "b", 1), (1, "a", 2)]


def test_a_run_that_fails_raises() -> None:
    with pytest.raises(RuntimeError, match="no-such-file"):
        swing.run("word_count.py", "no-such-file")


class Point(NamedTuple):
    x: int
    y: float


@dataclass(frozen=True)
class Track:
    points: tuple[Point, ...]


@pytest.mark.parametrize(
    "state",
    [
        [None, True, 10**30, "$bytes", -math.inf, ["list", []]],
        {1: (2, 3), (4, "a"): {5}, "$bytes": 0},
        Counter("aab"),
        defaultdict(list, {1: [2]}),
        deque([1, 2], maxlen=2),
        Track((Point(1, 2.0),)),
    ],
)
def test_a_state_comes_back_as_it_was(state: Any) -> None:
    assert repr(unpack(json.loads(json.dumps(pack(state), allow_nan=False)))) == repr(state)


def test_a_state_that_would_change_is_refused() -> None:
    for state in [object(), defaultdict(lambda: 1)]:
        with pytest.raises(TypeError, match="a state cannot hold"):
            pack(state)
    with pytest.raises(TypeError, match="has not imported"):
        unpack(["class", "builtins", "print", []])
