import numpy as np
import pytest
from PIL import Image

from rigs.machine import boot
from rigs.product import exported

SCRIPT = """
printf '[camera]\\nsize = [640, 360]\\n' > /config.toml
panicle run --config /config.toml --camera /dev/video0 --mavlink udpin:127.0.0.1:14540 \\
    --interval 1 --out /out/flights 2> /out/log &
stored() {
    for try in $(seq 120); do [ -e /out/flights/*/frames/00000$1.jpg ] && break; sleep 0.5; done
}
stored 1
echo vivid.0 > /sys/bus/platform/drivers/vivid/unbind
sleep 4
echo vivid.0 > /sys/bus/platform/drivers/vivid/bind
stored 5
kill $! && wait $!
echo $? > /out/status
"""


@pytest.mark.full
def test_the_kernels_test_camera_is_recorded_through_an_unplugging(tmp_path):
    boot(tmp_path, {"vivid": "n_devs=1 node_types=0x1 num_inputs=1 input_types=0"}, SCRIPT)
    log = (tmp_path / "log").read_text()
    assert log.count("640×360 in YUYV") == 2 and "error: /dev/video0" in log, log
    assert (tmp_path / "status").read_text() == "0\n"
    rows = exported(tmp_path / "flights")
    assert len(rows) >= 6 and all(row["count"] == "0.0" for row in rows)
    frame = np.asarray(Image.open(tmp_path / "flights/flight-0001/frames/000005.jpg"))
    # Its picture is colour bars at 75%: white, yellow, cyan, green, magenta, red, blue, black.
    bars = [[1, 1, 1], [1, 1, 0], [0, 1, 1], [0, 1, 0], [1, 0, 1], [1, 0, 0], [0, 0, 1], [0, 0, 0]]
    assert np.abs(frame[340, 40::80] - 191 * np.array(bars)).max() < 8
