import pytest
import torch  # noqa: F401  It needs a newer C++ library than other modules would load first.
from PIL import Image

from rigs.product import DATA, panicle


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip(f"the real photos and logs are not in {DATA}")
    return DATA


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's folder, and what it printed."""
    folder = tmp_path_factory.mktemp("demo")
    return folder, panicle("demo", "--out", folder).stdout


@pytest.fixture(scope="session")
def canopy(demo):
    """A simulated canopy of 900 × 700 pixels with about a hundred fruit."""
    frame = demo[0] / "flights/flight-0001/frames/000002.jpg"
    return Image.open(frame).crop((1500, 300, 2400, 1000))


@pytest.fixture
def photos(tmp_path, canopy):
    """Makes a folder of this many small, different photos."""

    def make(number):
        folder = tmp_path / "photos"
        folder.mkdir()
        for index in range(number):
            canopy.crop((index, 0, index + 320, 240)).save(folder / f"{index:03}.jpg")
        return folder

    return make
