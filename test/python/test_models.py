"""The models that need no PyTorch, against ONNX Runtime. `test/models/run` checks the rest."""

import os
import subprocess
import sys

import catalog
import check
import numpy as np
import pytest
import resnet_onnx
import skimage.data
from harness import ROOT, TORSH_RUN
from PIL import Image


@pytest.mark.parametrize("route", check.ROUTES)
def test_the_published_minilm(route, tmp_path):
    model = catalog.BY_NAME["minilm-published"]
    flags = check.prepare(model.onnx(), model.feed(), tmp_path)
    check.check(model.onnx(), flags, tmp_path, route)


def test_resnet_through_its_text(tmp_path):
    resnet_onnx.write(onnx := tmp_path / "resnet18.onnx")
    flags = check.prepare(onnx, catalog.BY_NAME["resnet-18"].feed(batch=1), tmp_path)
    check.check(onnx, flags, tmp_path, "imported")


def classify(*arguments, folder):
    command = [ROOT / "examples/classify", *arguments]
    built = {"TORSH_PYTHON": sys.executable, "TORSH_BIN": str(TORSH_RUN.parent.resolve())}
    return subprocess.run(
        command, cwd=folder, env=os.environ | built, capture_output=True, text=True, check=False
    )


def test_the_example_names_a_picture_in_the_user_s_folder(tmp_path):
    Image.fromarray(skimage.data.coffee()).convert("RGBA").save(tmp_path / "a cup.png")
    process = classify("a cup.png", folder=tmp_path)
    assert process.returncode == 0, process.stderr
    assert "espresso" in process.stdout.splitlines()[1]


def test_the_example_refuses_what_is_no_picture(tmp_path):
    (tmp_path / "notes.png").write_text("text")
    process = classify("notes.png", folder=tmp_path)
    assert process.returncode == 1
    assert process.stderr == "error: cannot identify image file 'notes.png'\n"


@pytest.mark.parametrize("wrong", [[1, 2e-4], [1, np.nan], [[1, 0]]])
def test_the_check_notices_a_wrong_output(wrong, tmp_path):
    for folder, values in {"actual": wrong, "expected": [1, 0]}.items():
        (tmp_path / folder).mkdir()
        np.save(tmp_path / folder / "0.npy", np.float32(values))
    with pytest.raises(check.CheckError):
        check.largest_error(tmp_path / "actual", tmp_path / "expected")
