import json
import re
import zipfile
from xml.etree import ElementTree

import numpy as np
import pytest
from mavsdk import ComponentType, Configuration, Mavsdk
from mavsdk.plugins.mission_raw import MissionRaw
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from rigs.autopilot import free_port
from rigs.orchard import (
    HEADER,
    HOME,
    MAP,
    WPML,
    Tree,
    block,
    every_tenth_of_a_metre,
    items_of,
    least_clearance,
    path_of,
    survey,
    survey_flags,
    write_shape,
    write_trees,
)
from rigs.product import ROOT, panicle, refusal

FORMATS = [
    ("ardupilot", "plan"),
    ("ardupilot", "waypoints"),
    ("px4", "plan"),
    ("dji", "kmz"),
    ("dji", "csv"),
]
COMMANDS = {
    "ardupilot": {16, 21, 22, 178, 201, 1000, 2000},
    "px4": {16, 21, 22, 178, 195, 197, 1000, 1001, 2000},
}


@pytest.mark.parametrize("pattern", ["rows", "ring", "vertical"])
@pytest.mark.parametrize(("autopilot", "extension"), FORMATS)
def test_every_leg_of_every_file_clears_a_hillside_with_a_giant(
    tmp_path, autopilot, extension, pattern
):
    trees = block(5, 10, slope=0.25)
    trees[23] = trees[23]._replace(radius=5, height=12)
    done, files = survey(
        write_trees(tmp_path, trees),
        tmp_path / f"m.{extension}",
        "--pattern",
        pattern,
        autopilot=autopilot,
    )
    assert files
    for file in files:
        path = path_of(file)
        points = every_tenth_of_a_metre(path)
        assert least_clearance(points, trees) >= 3
        assert (points[:, 2] - 0.25 * points[:, 1]).min() >= 3
        assert np.abs(path[[0, -1], :2]).max() < 0.02
        if autopilot == "dji":
            assert len(path) <= 99 and np.linalg.norm(np.diff(path, axis=0), axis=1).min() >= 0.6
        else:
            commands = [item[0] for item in items_of(file)]
            assert set(commands) <= COMMANDS[autopilot] and (commands[0], commands[-1]) == (22, 21)
    assert "tree 023 " in done.stderr
    assert f"height to {np.ceil(trees[23].top + 3):.0f} m" in done.stdout and "Wires" in done.stdout


def test_an_ordinary_block_is_flown_close_and_aimed_at(tmp_path):
    trees = block(4, 10)
    done, (file,) = survey(write_trees(tmp_path, trees), tmp_path / "m.plan", "--battery", 30)
    assert done.stderr == ""
    tops = np.array([(tree.east, tree.north, tree.top) for tree in trees])
    points = every_tenth_of_a_metre(path_of(file))
    assert max(np.linalg.norm(points - top, axis=1).min() for top in tops) < 7
    photographed = []
    for command, *_, lat, lon, height in items_of(file):
        if command == 201:
            aim = np.array([*MAP(lon, lat), height])
        elif command == 2000:
            distances = np.hypot(*(tops - aim).T[:2])
            assert distances.min() < 1 and 0 < aim[2] < 4
            photographed.append(distances.argmin())
    assert list(np.bincount(photographed)) == [4] * 40
    assert re.search(r" 160 +0.71 GB", done.stdout)


def test_the_boundary_the_zones_and_the_height_limit_hold(tmp_path):
    trees = block(3, 8)
    corners = [(-8, -5), (45, -5), (45, 45), (-8, 45)]
    boundary = write_shape(tmp_path / "field.geojson", "Polygon", corners)
    wire = write_shape(tmp_path / "wire.geojson", "LineString", [(-20, 5), (15, 5)])
    flags = ["--boundary", boundary, "--exclude", wire, "--max-height", 12]
    done, files = survey(write_trees(tmp_path, trees), tmp_path / "m.plan", *flags)
    east, north, height = np.concatenate([every_tenth_of_a_metre(path_of(f)) for f in files]).T
    assert east.min() > -8 and east.max() < 45 and north.min() > -5 and 30 < north.max() < 45
    assert np.hypot(np.maximum(east - 15, 0), north - 5).min() > 1.98 and height.max() <= 12
    assert "tree 008 cannot be surveyed: the view is outside the boundary" in done.stderr


def test_sample_trees_get_a_ring_and_the_rest_are_still_avoided(tmp_path):
    trees = block(3, 6)
    trees[1] = trees[1]._replace(height=5)
    flags = ["--pattern", "ring", "--views", 6, "--only", "007,015"]
    _, (file,) = survey(write_trees(tmp_path, trees), tmp_path / "m.plan", *flags)
    assert [item[0] for item in items_of(file)].count(2000) == 12
    assert least_clearance(every_tenth_of_a_metre(path_of(file)), trees) >= 3
    assert "`7`" in refusal(*survey_flags(tmp_path / "trees.csv", file), "--only", "7")


def test_a_longer_exposure_slows_the_survey(tmp_path):
    profile = tmp_path / "camera.toml"
    profile.write_text(
        (ROOT / "calibration/example-camera.toml").read_text().replace("0.001", "0.004")
    )
    trees = write_trees(tmp_path, block(1, 4))
    plans = [
        items_of(survey(trees, tmp_path / "m.plan", *flags)[1][0])
        for flags in ([], ["--profile", profile])
    ]
    assert [min(item[2] for item in plan if item[0] == 178) for plan in plans] == [2.2, 0.5]


def test_a_new_plan_replaces_the_old_one_whole_and_no_other_file(tmp_path):
    trees, out = write_trees(tmp_path, block(3, 8)), tmp_path / "m.waypoints"
    done, files = survey(trees, out, "--battery", 3)
    assert (
        len(files) > 1 and max(map(float, re.findall(r"([\d.]+) min.*waypoints", done.stdout))) <= 3
    )
    assert all(len(items_of(file)) < 50 for file in survey(trees, out, "--max-items", 50)[1])
    assert survey(trees, out, "--battery", 60)[1] == [out]
    (tmp_path / "m-2.waypoints").write_text("another block's")
    assert "m-2.waypoints: is another file" in refusal(*survey_flags(trees, out), "--battery", 3)
    assert "trees.csv: is another file" in refusal(
        *survey_flags(trees, trees, "dji"), "--only", "001"
    )
    assert ".kmz or .csv" in refusal(*survey_flags(trees, out, "dji"), status=2)


def test_mavsdk_imports_the_plans(tmp_path):
    trees = write_trees(tmp_path, block(2, 3))
    with Mavsdk(Configuration.create_with_component_type(ComponentType.GROUND_STATION)) as sdk:
        sdk.add_any_connection(f"udpin://127.0.0.1:{free_port()}")
        sdk.add_any_connection("raw://")
        mav = mavlink.MAVLink(None, srcSystem=1, srcComponent=1)
        sdk.pass_received_raw_bytes(mav.heartbeat_encode(2, 12, 0, 0, 3).pack(mav))
        importer = MissionRaw(sdk.first_autopilot(10))
        for autopilot in ("ardupilot", "px4"):
            _, (file,) = survey(trees, tmp_path / "m.plan", autopilot=autopilot)
            imported = importer.import_qgroundcontrol_mission(str(file)).mission_items
            assert [item.command for item in imported] == [item[0] for item in items_of(file)]
            assert (imported[0].x, imported[0].y) == (round(HOME[0] * 1e7), round(HOME[1] * 1e7))


# What DJI's WPML reference marks as required, for the modes that Panicle uses.
CONFIG = (
    "flyToWaylineMode finishAction exitOnRCLost takeOffSecurityHeight "
    "globalTransitionalSpeed droneInfo payloadInfo"
)
REQUIRED = {
    "template.kml": {
        "wpml:missionConfig": CONFIG,
        "Folder": "templateType templateId autoFlightSpeed "
        "globalWaypointTurnMode gimbalPitchMode globalHeight",
        "wpml:waylineCoordinateSysParam": "coordinateMode heightMode",
        "Placemark": "index useGlobalHeight ellipsoidHeight height useGlobalSpeed waypointSpeed "
        "useGlobalHeadingParam waypointHeadingParam "
        "useGlobalTurnParam waypointTurnParam gimbalPitchAngle",
    },
    "waylines.wpml": {
        "wpml:missionConfig": CONFIG + " globalRTHHeight",
        "Folder": "templateId waylineId autoFlightSpeed executeHeightMode",
        "Placemark": "index executeHeight waypointSpeed waypointHeadingParam waypointTurnParam",
        "wpml:waypointHeadingParam": "waypointHeadingMode waypointHeadingAngle "
        "waypointHeadingPathMode",
        "wpml:actionGroup": "actionGroupId actionGroupStartIndex "
        "actionGroupEndIndex actionGroupMode",
        "wpml:action": "actionId actionActuatorFunc",
    },
}


def test_the_dji_files_have_what_dji_requires_and_aim_at_the_tree(tmp_path):
    trees = write_trees(tmp_path, [Tree("a", 0, 20)])
    _, (kmz,) = survey(trees, tmp_path / "m.kmz", "--pattern", "ring", autopilot="dji")
    for name, parents in REQUIRED.items():
        root = ElementTree.fromstring(zipfile.ZipFile(kmz).read(f"wpmz/{name}"))
        for parent, children in parents.items():
            found = root.findall(f".//{parent}", WPML)
            assert found and all(
                e.find(f"wpml:{c}", WPML) is not None for e in found for c in children.split()
            )
    assert root.findtext(".//wpml:executeHeightMode", "", WPML) == "relativeToStartPoint"
    headings = np.array([float(e.text) for e in root.findall(".//wpml:waypointHeadingAngle", WPML)])
    east, north, _ = path_of(kmz)[1:-1].T
    assert np.abs(headings).max() <= 180
    assert np.cos(np.radians(headings[1:-1]) - np.arctan2(-east, 20 - north)).min() > 0.999
    assert {round(float(e.text)) for e in root.findall(".//wpml:gimbalPitchRotateAngle", WPML)} == {
        -50
    }

    _, (litchi,) = survey(trees, tmp_path / "m.csv", "--pattern", "ring", autopilot="dji")
    table = np.loadtxt(litchi, delimiter=",", skiprows=1)
    assert table.shape == (10, 46) and list(table[:, 3]) == list(np.round(headings) % 360)
    assert list(table[1, 8:16:2]) == [4, 5, 0, 1]


def test_lists_as_people_save_them_give_the_same_plan(tmp_path):
    trees, names = block(2, 3, slope=0.1), HEADER.split(",")
    rows = [tree.cells() for tree in trees]
    continental = [
        ";".join(row[::-1]).replace(".", ",") for row in [[n.upper() for n in names], *rows]
    ]
    features = [
        {
            "type": "Feature",
            "id": row[0],
            "geometry": {"type": "Point", "coordinates": [float(row[2]), float(row[1])]},
            "properties": dict(zip(names[3:], map(float, row[3:]), strict=True)),
        }
        for row in rows
    ]
    placemarks = "".join(
        f"<Placemark><name>{row[0]}</name><ExtendedData>"
        + "".join(
            f'<Data name="{n}"><value>{v}</value></Data>'
            for n, v in zip(names[3:6], row[3:6], strict=True)
        )
        + "</ExtendedData><Point><coordinates>"
        + f" {row[2]}, {row[1]},{row[6]}\n</coordinates></Point></Placemark>"
        for row in rows
    )
    spelled = [
        "Tree ID\tLatitude\tLongitude\tCanopy radius (m)\tCanopy height (m)\tTrunk (m)\tElevation"
    ]
    saved = {
        "a.csv": "\r\n".join(["Block 7, west;;", "", *continental, ";;;;;;"]).encode("utf-8-sig"),
        "b.txt": "\r".join(spelled + ["\t".join(row) for row in rows]).encode("utf-16"),
        "c.GeoJSON": json.dumps({"type": "FeatureCollection", "features": features}).encode(),
        "d.kml": f'<kml xmlns="{WPML[""]}"><Folder>{placemarks}</Folder></kml>'.encode(),
    }
    clean = survey(write_trees(tmp_path, trees), tmp_path / "m.plan", "--only", "002,006")[1][
        0
    ].read_text()
    for name, contents in saved.items():
        (tmp_path / name).write_bytes(contents)
        assert (
            survey(tmp_path / name, tmp_path / "m.plan", "--only", "002,006")[1][0].read_text()
            == clean
        )


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("b,113.618,-23.5828,2.5,3,1,40", "look swapped"),
        ("a,-23.5827,113.618,2.5,3,1,40", "duplicate id `a`, also in row 2"),
        ("b,-23.5827,113.618,250,300,100,40", "centimetres"),
        ("b,-23.5827,113.618,-2.5,3,1,40", "canopy_radius_m is -2.5"),
        ("b,-23.5827,113.618,,3,1,40", "--canopy-radius"),
        ("b,-23.5827,113.618,2.5,3,1,", "no ground_amsl_m"),
        ("b,-23.5827,113.618,2,5,3,1,40", "decimal comma"),
        ("b,23.5827,113.618,2.5,3,1,40", "km from home"),
    ],
)
def test_a_doubtful_row_is_named(tmp_path, row, cause):
    trees = tmp_path / "trees.csv"
    trees.write_text(f"{HEADER}\na,-23.5828,113.618,2.5,3,1,40\n\n{row}\n")
    line = refusal(*survey_flags(trees, tmp_path / "m.plan"))
    assert "trees.csv: row 4: " in line and cause in line
    assert not (tmp_path / "m.plan").exists()


def test_an_unsafe_home_is_refused(tmp_path):
    for tree, cause in [
        (Tree("a", 0, 4), "within 2 m of the crown"),
        (Tree("a", 0, 15, ground=-40), "sea level"),
    ]:
        assert cause in refusal(*survey_flags(write_trees(tmp_path, [tree]), tmp_path / "m.plan"))


def test_a_boundary_makes_a_list_that_can_be_planned(tmp_path):
    boundary = write_shape(
        tmp_path / "block.geojson", "Polygon", [(10, 0), (50, 0), (50, 18), (10, 18)]
    )
    trees = tmp_path / "trees.csv"
    flags = [
        "plan",
        "trees",
        "--boundary",
        boundary,
        "--row-bearing",
        90,
        "--row-spacing",
        6,
        "--tree-spacing",
        5,
        "--out",
        trees,
    ]
    panicle(*flags, "--canopy-radius", 2)
    lat, lon = np.loadtxt(trees, delimiter=",", skiprows=1, usecols=(1, 2)).T
    east, north = np.round(MAP(lon, lat), 1)
    assert set(north) == {3, 9, 15} and set(east) == set(np.arange(12.5, 50, 5)) and len(east) == 24
    done, _ = survey(trees, tmp_path / "m.plan", "--canopy-height", 3, "--trunk", 1)
    assert "24 of 24 trees" in done.stdout and "level with home" in done.stderr
    assert "already exists" in refusal(*flags)


def test_ids_stay_text_in_the_preview(tmp_path):
    survey(write_trees(tmp_path, [Tree("<script>&", 0, 20)]), tmp_path / "m.plan")
    preview = ElementTree.parse(tmp_path / "m.plan.svg")
    assert preview.findtext(".//{*}circle/{*}title") == "<script>&"
