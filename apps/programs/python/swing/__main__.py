"""What Swing starts: `python3 -m swing APP.py [NODE]`."""

import sys

from ._serve import main

main(*sys.argv[1:])
