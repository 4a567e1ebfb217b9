"""Write an app for a Swing swarm: wire a `Graph`, and start it with `swing run app.py`."""

from ._graph import Graph, Stream
from ._records import Origin, origin, pixels
from ._testing import run

__all__ = ["Graph", "Origin", "Stream", "origin", "pixels", "run"]
