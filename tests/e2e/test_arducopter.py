"""Real ArduCopter firmware, in its simulator, flies a planned mission with the daemon aboard."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

from rigs.orchard import MAP, block, least_clearance, survey, write_trees
from rigs.product import ROOT, exported


@pytest.mark.full
@pytest.mark.parametrize(
    ("pattern", "only"), [("rows", []), ("ring", ["--only", "002,008"]), ("vertical", [])]
)
def test_arducopter_flies_the_plan(tmp_path, photos, pattern, only):
    simulator = os.environ.get("PANICLE_ARDUCOPTER")
    if not simulator:
        pytest.skip("PANICLE_ARDUCOPTER does not name ArduCopter's simulator")
    trees = block(2, 5, slope=0.1)
    trees[3] = trees[3]._replace(radius=3, height=5)
    done, (mission,) = survey(
        write_trees(tmp_path, trees), tmp_path / "m.waypoints", "--pattern", pattern, *only
    )
    minutes, planned = re.search(r"([\d.]+) min +(\d+)", done.stdout).groups()
    photos(int(planned) + 5)

    # The simulator listens on every address, so it gets a network of its own.
    inside = 'ip link set lo up && exec "$0" -m rigs.arducopter "$@"'
    command = ["unshare", "-rn", "sh", "-c", inside, sys.executable, simulator, tmp_path]
    subprocess.run(command, cwd=ROOT / "tests", check=True, timeout=900)

    track = np.load(tmp_path / "track.npy")
    clearance = least_clearance(track[:, 1:], trees)
    rows = exported(tmp_path / "flights")
    worst_deg = 0
    for row in rows:
        camera = np.array([*MAP(float(row["lon"]), float(row["lat"])), float(row["alt_rel_m"])])
        yaw, pitch = np.radians([float(row["yaw_deg"]), float(row["pitch_deg"])])
        axis = np.array([np.sin(yaw) * np.cos(pitch), np.cos(yaw) * np.cos(pitch), np.sin(pitch)])
        middles = (
            np.array([(tree.east, tree.north, tree.top - 0.7 * tree.height) for tree in trees])
            - camera
        )
        sights = middles / np.linalg.norm(middles, axis=1, keepdims=True)
        sights = np.array([[0, 0, -1]]) if pattern == "vertical" else sights
        worst_deg = max(worst_deg, np.degrees(np.arccos(min(1, (sights @ axis).max()))))
    flown_minutes = (track[-1, 0] - track[0, 0]) / 60
    print(f"{pattern}: {len(rows)} of {planned} photos, aim within {worst_deg:.1f}°, ", end="")
    print(f"clearance {clearance:.2f} m, {flown_minutes:.1f} min against {minutes} planned")
    assert len(rows) == int(planned)
    assert worst_deg < 10
    assert clearance >= 2.5
    assert flown_minutes <= 1.1 * float(minutes)
