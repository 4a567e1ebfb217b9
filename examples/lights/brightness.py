"""Measures each video frame's brightness. Frames come as MessagePack, which carries JPEG as it is."""

import io
import sys

import msgpack
from PIL import Image, ImageStat


def brightness(jpeg: bytes) -> float:
    return ImageStat.Stat(Image.open(io.BytesIO(jpeg)).convert("L")).mean[0] / 255


def main() -> None:
    # A buffered read would wait for more frames than Swing has sent.
    for frame in msgpack.Unpacker(io.FileIO(sys.stdin.fileno())):
        answer = {"time": frame["time"], "brightness": round(brightness(frame["jpeg"]), 3)}
        sys.stdout.buffer.write(msgpack.packb(answer))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
