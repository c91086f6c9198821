"""Runs ResNet-18 from an ONNX file on a photograph, and prints the likeliest labels."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import resnet_onnx
import skimage.data
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image, ImageOps

BINARIES = Path(os.environ.get("TORSH_BIN", Path(__file__).parents[1] / "target" / "release"))
# The weights' own repository does not name ImageNet's classes.
LABELS = "microsoft/resnet-50"
CREDIT = "Chelsea the cat, by Stefan van der Walt (CC0), from scikit-image"
SHOWN = 5


def configuration(repository: str) -> str:
    return Path(hf_hub_download(repository, "config.json")).read_text()


def square(picture: Image.Image) -> Image.Image:
    """The picture's middle, scaled as the weights expect."""
    recipe = json.loads(configuration(resnet_onnx.WEIGHTS))["pretrained_cfg"]
    upright = ImageOps.exif_transpose(picture).convert("RGB")
    border = (1 - recipe["crop_pct"]) / 2
    return ImageOps.fit(upright, (resnet_onnx.SIDE,) * 2, Image.Resampling.BICUBIC, border)


def pixels(picture: Image.Image) -> NDArray[np.float32]:
    """A batch of one, normalised as the weights expect."""
    recipe = json.loads(configuration(resnet_onnx.WEIGHTS))["pretrained_cfg"]
    values = (np.asarray(square(picture)) / 255 - recipe["mean"]) / recipe["std"]
    return np.ascontiguousarray(values.transpose(2, 0, 1)[None], np.float32)


def probabilities(image: NDArray[np.float32]) -> NDArray[np.float32]:
    """One for each class, computed by torsh-run."""
    with tempfile.TemporaryDirectory() as folder:
        resnet_onnx.write(model := Path(folder, "resnet18.onnx"))
        np.save(f"{folder}/image.npy", image)
        flags = [f"-input=image={folder}/image.npy", f"-output={folder}"]
        subprocess.run([str(BINARIES / "torsh-run"), str(model), *flags], check=True)
        return np.asarray(np.load(f"{folder}/0.npy")[0])


def main() -> None:
    parser = argparse.ArgumentParser(prog="examples/classify", description=__doc__)
    parser.add_argument("picture", nargs="?", help=f"an image file (default: {CREDIT})")
    file = parser.parse_args().picture
    try:
        picture = Image.open(file) if file else Image.fromarray(skimage.data.chelsea())
        shares = probabilities(pixels(picture))
        labels = json.loads(configuration(LABELS))["id2label"]
    except (OSError, Image.DecompressionBombError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
    print(file or CREDIT)
    for index in np.argsort(-shares)[:SHOWN]:
        print(f"{shares[index]:7.1%}  {labels[str(index)]}")


if __name__ == "__main__":
    main()
