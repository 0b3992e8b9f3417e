import json

import pytest

from rigs.product import panicle, refusal

TREE = ["plan", "shot", "--canopy-height", 3, "--trunk", 1, "--vfov", 43.1]


def test_the_papers_pose_and_the_safe_one():
    shots = json.loads(panicle(*TREE, "--canopy-radius", 2.5, "--json").stdout)
    fields = ["tilt_deg", "standoff_m", "height_m", "clearance_m"]
    assert [shots["tight"][f] for f in fields] == pytest.approx(
        [39.81, 5.05, 5.67, 1.67], abs=0.005
    )
    assert [shots["safe"][f] for f in fields] == pytest.approx([48.86, 5.05, 7, 3], abs=0.005)
    assert [shot["height_m"] for shot in shots["vertical"]] == [7, 9]
    assert panicle(*TREE, "--canopy-radius", 2.5).stdout.splitlines()[1].startswith("safe")


@pytest.mark.parametrize("radius", ["-2.5", "0", "nan", "250", "wide"])
def test_an_impossible_radius_gets_one_line(radius):
    assert "--canopy-radius" in refusal(*TREE, "--canopy-radius", radius, status=2)
