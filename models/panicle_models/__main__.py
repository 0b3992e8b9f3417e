"""python -m panicle_models: trains and exports the networks."""

import argparse
from pathlib import Path

import cv2
import torch

from .data.scenes import Scenes
from .export import export, recalibrated
from .networks.detector import Detector
from .networks.fast import FastNetwork
from .training.density import DensityTraining, train_density
from .training.detector import train_detector
from .training.distillation import train_fast
from .training.loop import load_trained

# Each network's shipped width and training steps.
SHIPPED = {"detector": (0.25, 15_000), "density": (0.125, 11_500), "fast": (1.0, 13_000)}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m panicle_models")
    parser.add_argument("--run", type=Path, default=Path("runs"), help="folder of checkpoints")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (width, steps) in SHIPPED.items():
        train = commands.add_parser(name, help=f"train the {name} network, or resume training it")
        train.add_argument("data", type=Path, help="folder that holds the four training sets")
        train.add_argument("--width", type=float, default=width, help="default: %(default)s")
        train.add_argument("--steps", type=int, default=steps, help="default: %(default)s")
    write = commands.add_parser("export", help="write a folder that `panicle --models` takes")
    write.add_argument("out", type=Path)
    write.add_argument("--threshold", type=float, default=0.5, help="the score that becomes 0.5")
    write.add_argument("--density-gain", type=float, default=1.0, help="multiplies densities")
    return parser.parse_args()


def main() -> None:
    args = arguments()
    torch.set_num_threads(args.threads)
    cv2.setNumThreads(1)
    detector, density = args.run / "detector.pt", args.run / "density.pt"
    if args.command == "detector":
        train_detector(Scenes(args.data), args.width, args.steps, detector)
    elif args.command == "density":
        train_density(Scenes(args.data), detector, args.width, args.steps, density)
    elif args.command == "fast":
        train_fast(Scenes(args.data), args.run, args.width, args.steps)
    else:
        networks: dict[str, torch.nn.Module] = {
            "detector": load_trained(Detector, detector),
            "density": load_trained(DensityTraining, density).network,
        }
        if (args.run / "fast.pt").exists():
            networks["fast"] = load_trained(FastNetwork, args.run / "fast.pt")
        for name, network in networks.items():
            export(name, recalibrated(network, args.threshold, args.density_gain), args.out)


if __name__ == "__main__":
    main()
