"""Writes the files that classify.c needs, and then builds and runs it."""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import resnet_onnx
import skimage.data
from classify import BINARIES, CREDIT, LABELS, configuration, square
from PIL import Image

COMMANDS = [
    "torsh-compile resnet18.onnx -dim=batch=1 -o libresnet18.a",
    "cc classify.c libresnet18.a -lm -pthread -o classify",
    "./classify picture.ppm labels.txt",
]


def prepare(picture: Image.Image, folder: Path) -> None:
    square(picture).save(folder / "picture.ppm")
    labels = json.loads(configuration(LABELS))["id2label"]
    lines = (f"{labels[str(index)]}\n" for index in range(resnet_onnx.CLASSES))
    (folder / "labels.txt").write_text("".join(lines))
    resnet_onnx.write(folder / "resnet18.onnx")
    shutil.copy(Path(__file__).with_name("classify.c"), folder)


def run(command: str, folder: Path) -> None:
    print(f"$ {command}", flush=True)
    program, *arguments = shlex.split(command)
    if program.startswith("torsh-"):
        program = str(BINARIES.resolve() / program)
    subprocess.run([program, *arguments], cwd=folder, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="examples/classify-c", description=__doc__)
    parser.add_argument("picture", nargs="?", help=f"an image file (default: {CREDIT})")
    file = parser.parse_args().picture
    try:
        picture = Image.open(file) if file else Image.fromarray(skimage.data.chelsea())
        print(file or CREDIT)
        with tempfile.TemporaryDirectory() as folder:
            prepare(picture, Path(folder))
            for command in COMMANDS:
                run(command, Path(folder))
    except (OSError, Image.DecompressionBombError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
