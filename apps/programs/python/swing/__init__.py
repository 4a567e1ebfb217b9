"""Write an app for a Swing swarm: wire a `Graph`, and start it with `swing run app.py`."""

from ._graph import Graph, Stream, Window
from ._records import Origin, origin, origins, pixels
from ._testing import run

__all__ = ["Graph", "Origin", "Stream", "Window", "origin", "origins", "pixels", "run"]
