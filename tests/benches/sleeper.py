"""A unit that sleeps as a device would compute: sleeper.py MEAN_MS NOISE CPU_SHARE_FILE."""

import math
import random
import sys
import time
from pathlib import Path


def serve(mean_ms: float, noise: float, cpu_share: Path) -> None:
    variance = math.log1p(noise * noise)
    for _ in sys.stdin:
        luck = random.lognormvariate(-variance / 2, math.sqrt(variance))
        time.sleep(mean_ms / 1000 * luck / float(cpu_share.read_text()))
        print("x" * 99, flush=True)


if __name__ == "__main__":
    serve(float(sys.argv[1]), float(sys.argv[2]), Path(sys.argv[3]))
