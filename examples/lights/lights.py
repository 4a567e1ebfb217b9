"""Passes on only the frames in which the lights change. Being stateful, it sees them all in order."""

import json
import sys

DARK_BELOW = 0.2


def main() -> None:
    before = None
    for line in sys.stdin:
        frame = json.loads(line)
        lights = "off" if frame["brightness"] < DARK_BELOW else "on"
        # The answer null means that there is nothing to pass on.
        print(json.dumps({**frame, "lights": lights} if lights != before else None))
        before = lights


if __name__ == "__main__":
    main()
