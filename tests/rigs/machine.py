"""A virtual machine with Debian's kernel, made of unpacked packages, with nothing installed."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from rigs.product import PANICLE, ROOT

CACHE = Path(os.environ.get("PANICLE_TEST_TOOLS", ROOT / "target/test-tools")) / "machine"


def output(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def unpacked():
    root = CACHE / "root"
    if not (CACHE / "ready").exists():
        root.mkdir(parents=True, exist_ok=True)
        kernel = re.search(r"Depends: (\S+)", output("apt-cache", "depends", "linux-image-amd64"))[
            1
        ]
        plan = output(
            "apt-get", "install", "-s", "--reinstall", "--no-install-recommends", "qemu-system-x86"
        )
        wanted = {
            kernel,
            "busybox-static",
            "seabios",
            "qemu-system-data",
            *re.findall(r"^Inst (\S+)", plan, re.M),
        }
        output("apt-get", "download", *wanted, cwd=CACHE)
        for package in CACHE.glob("*.deb"):
            output("dpkg", "-x", package, root)
            package.unlink()
        output("depmod", "-b", root, next((root / "lib/modules").iterdir()).name)
        (CACHE / "ready").touch()
    return root


def boot(folder, modules, script):
    """Runs a shell script in the machine, and unpacks what it leaves in /out into `folder`."""
    root, guest = unpacked(), folder / "guest"
    version = next((root / "lib/modules").iterdir()).name
    loads = output("modprobe", "-d", root, "-S", version, "--show-depends", "-a", *modules)
    files = {f"modules/{Path(path).name}": path for path in re.findall(r"insmod (\S+)", loads)}
    inserts = [f"insmod /{name} {modules.get(Path(name).stem, '')}" for name in files]
    files |= {path[1:]: path for path in re.findall(r"(/\S+) \(", output("ldd", PANICLE))}
    files |= {"bin/busybox": root / "bin/busybox", "bin/panicle": PANICLE}
    for name, source in files.items():
        (guest / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, guest / name)
    start = ["#!/bin/busybox sh", "/bin/busybox --install -s /bin", "mkdir -p /proc /sys /dev /out"]
    mounts = [
        "mount -t proc - /proc",
        "mount -t sysfs - /sys",
        "mount -t devtmpfs - /dev",
        "ip link set lo up",
    ]
    finish = ["tar -cz -C /out . | base64 > /dev/ttyS1", "sleep 1", "poweroff -f"]
    (guest / "init").write_text("\n".join([*start, *mounts, *inserts, script, *finish]))
    (guest / "init").chmod(0o755)
    subprocess.run(
        "find . | cpio -o -H newc --quiet > ../initrd", shell=True, cwd=guest, check=True
    )

    libraries = [root / "usr/lib/x86_64-linux-gnu", root / "lib/x86_64-linux-gnu"]
    subprocess.run(
        [
            root / "usr/bin/qemu-system-x86_64",
            "-m",
            "2048",
            "-nodefaults",
            "-display",
            "none",
            "-no-reboot",
        ]
        + ["-L", root / "usr/share/seabios", "-L", root / "usr/share/qemu"]
        + ["-kernel", root / f"boot/vmlinuz-{version}", "-initrd", "initrd"]
        + [
            "-append",
            "console=ttyS0 quiet panic=-1",
            "-serial",
            "stdio",
            "-serial",
            "file:out.b64",
        ],
        cwd=folder,
        env=os.environ
        | {
            "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
            "QEMU_MODULE_DIR": str(libraries[0] / "qemu"),
        },
        stdin=subprocess.DEVNULL,
        check=True,
        timeout=600,
    )
    subprocess.run("base64 -di out.b64 | tar -xz", shell=True, cwd=folder, check=True)
