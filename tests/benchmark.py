"""Times Panicle beside SAHI + Ultralytics in one run, and prints a table. See `tests/benchmark`."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

from rigs.product import DATA, ONNXRUNTIME, panicle

FRAMES = 5
PEER_PYTHON = Path(sys.argv[1]).absolute()


def scattered(size, fruit):
    """Real foliage in flower, with real litchi from a labelled canopy pasted evenly over it."""
    foliage = Image.open(DATA / "litchi-canopy/no-fruit/2020-03-14_10_39.jpg").reduce(2)
    canopy = Image.open(DATA / "litchi-canopy/matureperiod1.jpg")
    litchi = canopy.crop((562, 506, 618, 562)).resize((36, 36), Image.LANCZOS)
    frame = Image.new("RGB", size)
    for x in range(0, size[0], foliage.width):
        for y in range(0, size[1], foliage.height):
            frame.paste(foliage, (x, y))
    for index in range(fruit):
        # A golden-ratio lattice is even, and lines up with no window.
        x, y = index * 0.6180339887 % 1, (index + 0.5) / fruit
        frame.paste(litchi, (int(x * (size[0] - 36)), int(y * (size[1] - 36))))
    return frame


def peer(scale, photo):
    command = [
        PEER_PYTHON,
        Path(__file__).absolute().with_name("peer.py"),
        scale,
        photo,
        str(FRAMES),
    ]
    quiet = os.environ | {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "CI": "true"}
    done = subprocess.run(
        command, cwd=PEER_PYTHON.parents[1], env=quiet, check=True, stdout=subprocess.PIPE
    )
    return statistics.median(json.loads(done.stdout.splitlines()[-1]))


def ours(models, backend, photo):
    flags = ["--json", "--frames", FRAMES, "--models", models, "--backend", backend]
    return json.loads(panicle("bench", photo, *flags, env=ONNXRUNTIME).stdout)


CASES = {
    "4096×2160, 250 fruit": ((4096, 2160), 250),
    "4096×2160, no fruit": ((4096, 2160), 0),
    "4096×2160, 2,000 fruit": ((4096, 2160), 2000),
    "1920×1080, 60 fruit": ((1920, 1080), 60),
    "5472×3648, 500 fruit": ((5472, 3648), 500),
}
SETUPS = [
    (models, backend) for models in ("default", "fast") for backend in ("tract", "onnxruntime")
]

with tempfile.TemporaryDirectory() as folder:
    print("| Frame | YOLO11s | YOLO11n |", " | ".join(f"`{m}`, {b}" for m, b in SETUPS), "|")
    print("|---" * 7 + "|")
    for name, (size, fruit) in CASES.items():
        photo = Path(folder, "frame.jpg")
        scattered(size, fruit).save(photo, quality=92)
        small, nano = peer("s", photo), peer("n", photo)
        reports = [ours(*setup, photo) for setup in SETUPS]
        cells = [f"{r['frame_s']:.2f} s ({small / r['frame_s']:.1f}×)" for r in reports]
        print(f"| {name} | {small:.2f} s | {nano:.2f} s |", " | ".join(cells), "|", flush=True)
        print(*map(json.dumps, reports), sep="\n", file=sys.stderr)
