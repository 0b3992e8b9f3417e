"""Times SAHI + Ultralytics on OpenVINO, for `tests/benchmark.py`. They are only ever run as a peer.

Usage: peer.py SCALE PHOTO FRAMES. Prints the seconds that each frame took.
"""

import json
import sys
import time
from pathlib import Path

from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction
from ultralytics import YOLO

scale, photo, frames = sys.argv[1:]
exported = Path(f"yolo11{scale}_openvino_model")
if not exported.exists():
    # Untrained weights take the same time, and find nothing, which spares the peer all merging.
    YOLO(f"yolo11{scale}.yaml").save(f"yolo11{scale}.pt")
    YOLO(f"yolo11{scale}.pt").export(format="openvino", imgsz=1024)
model = AutoDetectionModel.from_pretrained(
    "ultralytics", model_path=str(exported), device="cpu", image_size=1024
)

seconds = []
for _ in range(int(frames) + 1):
    started = time.perf_counter()
    get_sliced_prediction(
        photo,
        model,
        slice_height=1024,
        slice_width=1024,
        overlap_height_ratio=0.2,
        overlap_width_ratio=0.2,
        perform_standard_pred=False,
        verbose=0,
    )
    seconds.append(time.perf_counter() - started)
print(json.dumps(seconds[1:]))
