"""Running an app in a test."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable
from typing import Any


def run(app: str | os.PathLike[str], *inputs: str | os.PathLike[str], lines: Iterable[str] | None = None) -> list[Any]:
    """Runs an app to its end, and returns the rows that it prints.

    It reads `inputs`, or `lines` as its stdin. It runs on this device alone, listens only on loopback, and uses this
    interpreter as it is. If the run fails, a `RuntimeError` holds what Swing said.
    """
    # Every process of an app imports this file, and none of them needs these.
    import shutil
    import subprocess
    import sysconfig
    import tempfile

    folders = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    command = [shutil.which("swing", path=folders) or "swing", "run", os.fspath(app), "--slots=1"]
    command += [f"--input={os.fspath(name)}" for name in (*inputs, *([] if lines is None else ["-"]))]
    with tempfile.TemporaryDirectory() as home:
        environment = {**os.environ, "SWING_PYTHON": sys.executable, "SWING_HOME": home}
        environment.pop("SWING_CODE", None)
        done = subprocess.run(
            [*command, "--listen=127.0.0.1:0", "--http=off"],
            input="".join(f"{line}\n" for line in lines or []),
            env=environment,
            capture_output=True,
            encoding="utf-8",
            check=False,
        )
    if done.returncode != 0:
        raise RuntimeError(f"swing ended with status {done.returncode}:\n{done.stderr}")
    sys.stderr.write(done.stderr)
    return [json.loads(line) for line in done.stdout.split("\n") if line]
