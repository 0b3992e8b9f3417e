"""python -m rigs.arducopter SIMULATOR FOLDER: flies FOLDER/m.waypoints and saves the track."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from pymavlink import mavutil, mavwp

from rigs.orchard import HOME, MAP
from rigs.product import daemon

PARAMETERS = {
    "FRAME_CLASS": 1,
    "FRAME_TYPE": 0,
    "ARMING_CHECK": 0,
    "FS_THR_ENABLE": 0,
    "MOT_THST_HOVER": 0.39,
    **{f"INS_ACC{n}OFFS_{axis}": 0.001 for n in ("", "2") for axis in "XYZ"},
    **{f"INS_ACC{n}SCAL_{axis}": 1.001 for n in ("", "2") for axis in "XYZ"},
    # Arm and take off in auto mode.
    "AUTO_OPTIONS": 3,
    # A MAVLink camera, on a servo gimbal with pitch and roll.
    "CAM1_TYPE": 6,
    "MNT1_TYPE": 1,
    "MNT1_PITCH_MIN": -90,
    "SERVO9_FUNCTION": 7,
    "SERVO10_FUNCTION": 8,
}
# Real time: the daemon's clock and its shutter cannot be hurried along with the simulator's.
SPEED_UP = 1


def expect(link, kind, is_wanted=lambda _: True, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        message = link.recv_match(type=kind, blocking=True, timeout=1)
        if message and is_wanted(message):
            return message
    raise TimeoutError(kind)


def upload(link, path):
    loader = mavwp.MAVWPLoader()
    link.mav.mission_count_send(1, 1, loader.load(str(path)))
    while (asked := expect(link, ["MISSION_REQUEST", "MISSION_ACK"])).get_type() != "MISSION_ACK":
        w = loader.wp(asked.seq)
        scale = 1 if w.frame == 2 else 1e7
        place = round(w.x * scale), round(w.y * scale), w.z
        link.mav.mission_item_int_send(
            1, 1, w.seq, w.frame, w.command, 0, 1, w.param1, w.param2, w.param3, w.param4, *place
        )
    assert asked.type == 0, f"ArduCopter refused the mission: {asked}"


def fly(link, folder):
    for message_id, hertz in [(108, 20), (193, 1)]:
        link.mav.command_long_send(1, 1, 511, 0, message_id, 1e6 / hertz, 0, 0, 0, 0, 0)
    # Its estimator has an absolute position, and it has found the camera.
    expect(link, "EKF_STATUS_REPORT", lambda report: report.flags & 16)
    upload(link, folder / "m.waypoints")
    while not link.motors_armed():
        link.set_mode("AUTO")
        link.arducopter_arm()
        expect(link, "HEARTBEAT", lambda beat: beat.get_srcComponent() == 1)
    track = []
    while link.motors_armed():
        state = expect(link, "SIM_STATE")
        east, north = MAP(state.lon_int / 1e7, state.lat_int / 1e7)
        track.append((time.monotonic() * SPEED_UP, east, north, state.alt - HOME[2]))
    np.save(folder / "track.npy", track)


def main(simulator, folder):
    (folder / "defaults.parm").write_text(
        "".join(f"{name} {value}\n" for name, value in PARAMETERS.items())
    )
    home = ",".join(map(str, [*HOME, 0]))
    command = [
        simulator,
        "--model",
        "+",
        "--speedup",
        str(SPEED_UP),
        "--home",
        home,
        "--defaults",
        "defaults.parm",
    ]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as firmware:
        try:
            link = mavutil.mavlink_connection(
                "tcp:127.0.0.1:5760", retries=30, dialect="ardupilotmega"
            )
            link.wait_heartbeat()
            camera = ["--camera", folder / "photos", "--out", folder / "flights"]
            with daemon(*camera, "--mavlink", "tcpout:127.0.0.1:5762") as process:
                fly(link, folder)
                process.terminate()
                process.wait()
        finally:
            firmware.kill()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
