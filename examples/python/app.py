# /// script
# dependencies = ["numpy", "onnxruntime", "pillow"]
# ///
"""Counts the people that each camera sees, in windows of 10 s. docs/python.md says where to get the model.

swing run app.py -i door=camera:0 -i yard=rtsp://yard.local/live -o counts.csv -o http://hub.local/counts
"""

import numpy as np
import swing
from onnxruntime import InferenceSession
from PIL import Image, ImageOps

# YOLOX gives one box for each cell of three grids: its column, its row and the grid's stride.
CELLS = np.array([(x, y, stride) for stride in (8, 16, 32) for y in range(416 // stride) for x in range(416 // stride)])

graph = swing.Graph()
frames = graph.source("cameras", "video", width=416)


@frames.map(setup=lambda: InferenceSession("yolox_nano.onnx"), pure=True)
def people(frame: dict, model: InferenceSession) -> int:
    square = ImageOps.pad(Image.fromarray(swing.pixels(frame)), (416, 416), color=(114, 114, 114), centering=(0, 0))
    bgr = np.asarray(square, np.float32).transpose(2, 0, 1)[None, ::-1]
    boxes = model.run(None, {model.get_inputs()[0].name: bgr})[0][0]
    centre, size = (boxes[:, :2] + CELLS[:, :2]) * CELLS[:, 2:], np.exp(boxes[:, 2:4]) * CELLS[:, 2:]
    score = boxes[:, 4] * boxes[:, 5]
    seen = np.flatnonzero(score > 0.4)
    # Several cells see each person, and only the surest of them counts.
    near = (abs(centre[seen, None] - centre[seen]) < size[seen] / 3).all(axis=2)
    return int((~(near & (score[seen] > score[seen, None])).any(axis=1)).sum())


@people.window(seconds=10, name="counts").map(pure=True)
def summary(window: swing.Window) -> dict:
    return {"start": window["start"], "frames": len(window["items"]), "people": max(window["items"])}


summary.print("results")
