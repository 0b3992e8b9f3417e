"""Tree lists, and the safety rules worked out apart from the product."""

import json
import math
import zipfile
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from pymavlink import mavwp
from pyproj import Proj

from rigs.product import panicle

HOME = (-23.583, 113.618, 40.0)
MAP = Proj(proj="aeqd", lat_0=HOME[0], lon_0=HOME[1], ellps="WGS84")
HEADER = "id,lat,lon,canopy_radius_m,canopy_height_m,trunk_m,ground_amsl_m"
WPML = {"": "http://www.opengis.net/kml/2.2", "wpml": "http://www.dji.com/wpmz/1.0.2"}


class Tree(NamedTuple):
    id: str
    east: float
    north: float
    radius: float = 2.5
    height: float = 3.0
    trunk: float = 1.0
    ground: float = 0.0

    @property
    def top(self):
        return self.ground + self.trunk + self.height

    def cells(self):
        lon, lat = MAP(self.east, self.north, inverse=True)
        sizes = [self.radius, self.height, self.trunk, HOME[2] + self.ground]
        return [self.id, f"{lat:.8f}", f"{lon:.8f}", *(f"{size:.2f}" for size in sizes)]


def block(rows, per_row, slope=0.0):
    """Rows 6 m apart that run 20° east of north."""
    along, across = np.array([0.342, 0.940]), np.array([0.940, -0.342])
    places = [(15 + 5 * t) * along + 6 * r * across for r in range(rows) for t in range(per_row)]
    return [Tree(f"{i + 1:03}", *place, ground=slope * place[1]) for i, place in enumerate(places)]


def write_trees(folder, trees):
    path = folder / "trees.csv"
    path.write_text("\n".join([HEADER, *(",".join(tree.cells()) for tree in trees)]) + "\n")
    return path


def write_shape(path, kind, points):
    points = [MAP(*point, inverse=True) for point in points]
    coordinates = [[*points, points[0]]] if kind == "Polygon" else points
    path.write_text(json.dumps({"type": kind, "coordinates": coordinates}))
    return path


def survey_flags(trees, out, autopilot="ardupilot"):
    home = ",".join(map(str, HOME))
    return [
        "plan",
        "survey",
        "--trees",
        trees,
        "--home",
        home,
        "--autopilot",
        autopilot,
        "--out",
        out,
    ]


def survey(trees, out, *more, autopilot="ardupilot"):
    """What was printed, and the mission files in order."""
    done = panicle(*survey_flags(trees, out, autopilot), *more)
    return done, sorted(out.parent.glob(f"{out.stem}*{out.suffix}"), key=lambda p: (len(p.name), p))


def items_of(path):
    """Command and seven parameters of each item of a MAVLink mission, without home."""
    if path.suffix == ".plan":
        items = json.loads(path.read_text())["mission"]["items"]
        return [(item["command"], *item["params"]) for item in items]
    loader = mavwp.MAVWPLoader()
    loader.load(str(path))
    return [
        (w.command, w.param1, w.param2, w.param3, w.param4, w.x, w.y, w.z)
        for w in loader.wpoints[1:]
    ]


def path_of(path):
    """East, north and height above home of each waypoint, in any of the four formats."""
    if path.suffix == ".kmz":
        route = ElementTree.fromstring(zipfile.ZipFile(path).read("wpmz/waylines.wpml"))
        marks = route.findall(".//Placemark", WPML)
        texts = [
            (m.findtext("Point/coordinates", "", WPML), m.findtext("wpml:executeHeight", "", WPML))
            for m in marks
        ]
        points = [(*map(float, place.split(",")), float(height)) for place, height in texts]
    elif path.suffix == ".csv":
        points = np.loadtxt(path, delimiter=",", skiprows=1)[:, [1, 0, 2]]
    else:
        points = [(item[6], item[5], item[7]) for item in items_of(path) if item[0] in (16, 22)]
    return np.array([(*MAP(lon, lat), height) for lon, lat, height in points])


def every_tenth_of_a_metre(path):
    legs = zip(path[:-1], path[1:], strict=True)
    return np.concatenate([np.linspace(a, b, math.ceil(10 * math.dist(a, b)) + 1) for a, b in legs])


def least_clearance(points, trees, widening=2.0):
    """The least height over any crown's widened cylinder that the points are above."""
    gaps = []
    for tree in trees:
        over = np.hypot(*(points[:, :2] - [tree.east, tree.north]).T) <= tree.radius + widening
        gaps.append(points[over, 2].min(initial=math.inf) - tree.top)
    return min(gaps)
