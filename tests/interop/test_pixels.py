"""Pictures as scientific cameras and drawing programs save them."""

import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import tifffile
from conftest import ROOT, Vit, make_photos
from PIL import Image, ImageDraw

import predict_onnx

RANDOM = np.random.default_rng(0)
RGB = RANDOM.integers(0, 256, (40, 50, 3), dtype=np.uint8)
FOURTH = np.full((40, 50, 1), 40, np.uint8)


def decoded(path: Path) -> Any:
    ppm = subprocess.check_output([ROOT / "build" / "decode_image", path])
    return np.frombuffer(ppm[-RGB.size :], np.uint8).reshape(RGB.shape)


def bars(upright: bool) -> Any:
    """Levels of 0 and 255."""
    lines = (np.arange(32) // 4 % 2 * 255).astype(np.uint8)
    picture = np.tile(lines, (32, 1)) * (RANDOM.random((32, 32)) > 0.2)
    return picture if upright else picture.T


def save_set(save: Any) -> list[Path]:
    paths = [Path("photos", "ab"[i % 2], f"{i}.png") for i in range(80)]
    for index, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        save(bars(index % 2 == 0), path)
    return paths


@pytest.mark.parametrize("tile", [None, (16, 32)])
@pytest.mark.parametrize(
    ("samples", "options"),
    [
        (np.dstack([RGB, FOURTH]), {"photometric": "rgb", "extrasamples": ["unspecified"]}),
        (RGB.astype(np.uint16) * 257, {"photometric": "minisblack", "planarconfig": "contig"}),
        (RGB.transpose(2, 0, 1), {"photometric": "minisblack", "planarconfig": "separate", "rowsperstrip": 7}),
        (RGB.astype(np.int16) * 8 - 1000, {"photometric": "rgb", "byteorder": ">"}),
        (RGB.astype(np.float32) / 255, {"photometric": "rgb", "compression": "zlib"}),
    ],
)
def test_a_tiffs_bands_give_the_picture(tmp_path: Path, samples: Any, options: dict[str, Any], tile: Any) -> None:
    tifffile.imwrite(tmp_path / "x.tif", samples, tile=tile, **options)
    assert np.array_equal(decoded(tmp_path / "x.tif"), RGB)


def test_many_bands_need_a_choice_and_released_models_keep_their_reading(vit: Vit) -> None:
    make_photos(["a", "b"], 8)
    vit("train", "photos", "--config", "tiny.yaml")
    Image.fromarray(RGB).save("rgb.png")
    Image.fromarray(RGB[..., 0]).save("first.png")
    for name, samples in (("many.tif", np.dstack([FOURTH] * 10 + [RGB[..., ::-1]])), ("three.tif", RGB)):
        tifffile.imwrite(name, samples, photometric="minisblack", planarconfig="contig")
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        vit("predict", "many.tif")
    assert "preprocess.bands" in json.loads(refusal.value.output)["error"]
    chosen, twin = vit("predict", "many.tif", "rgb.png", "--set", "preprocess.bands=[13,12,11]")
    assert chosen["top"] == twin["top"]
    old, twin = vit("predict", "three.tif", "first.png", "--ckpt", ROOT / "tests/golden/format-1/run")
    assert old["top"] == twin["top"]


def save_thermal(levels: Any, path: Path) -> None:
    Image.fromarray(7950 + levels.astype(np.uint16) * 100 // 255).save(path)


def save_white_icon(levels: Any, path: Path) -> None:
    Image.fromarray(np.dstack([np.full_like(levels, 255)] * 3 + [levels])).save(path)


@pytest.mark.parametrize(
    ("save", "key", "value"), [(save_thermal, "range", [7950, 8050]), (save_white_icon, "background", 0)]
)
def test_what_is_chosen_for_a_set_travels_with_its_model(vit: Vit, save: Any, key: str, value: Any) -> None:
    paths = save_set(save)[:4]
    assert vit("train", "photos", "--config", "tiny.yaml")[0]["accuracy"] == 1
    assert vit("info")[0]["preprocess"][key] == value
    vit("export", "--format", "onnx", "--out", "model.onnx")
    vit("export", "--format", "hf", "--out", "hf")
    exported = zip(predict_onnx.predict(Path("model.onnx"), paths), vit("predict", *paths, "--ckpt", "hf"), strict=True)
    for ours, (in_onnx, from_hf) in zip(vit("predict", *paths), exported, strict=True):
        assert in_onnx["outputs"][ours["label"]] == pytest.approx(ours["confidence"], abs=1e-4)
        assert from_hf["confidence"] == pytest.approx(ours["confidence"], abs=1e-4)


def test_a_set_of_plain_pictures_gets_a_warning(vit: Vit, capfd: pytest.CaptureFixture[str]) -> None:
    save_set(save_white_icon)
    vit("train", "photos", "--config", "tiny.yaml", "--epochs", 1, "--set", "preprocess.background=255")
    assert "are of one colour all over" in capfd.readouterr().err


@pytest.mark.parametrize(("turns", "flip"), [((90, 270), "flip: 0.0"), ((0, 180), "flip: 0.5")])
def test_nothing_is_flipped_where_a_mirror_changes_the_class(vit: Vit, turns: tuple[int, int], flip: str) -> None:
    for index in range(60):
        image = Image.new("L", (48, 48))
        (x, y), radius = RANDOM.integers(16, 32, 2), RANDOM.integers(9, 16)
        ImageDraw.Draw(image).polygon([(x, y - radius), (x - radius, y + radius), (x + radius, y + radius)], fill=255)
        Path("photos", str(index % 2)).mkdir(parents=True, exist_ok=True)
        image.rotate(turns[index % 2]).save(f"photos/{index % 2}/{index}.png")
    vit("train", "photos", "--config", "scratch.yaml", "--epochs", 1, "--out", "run")
    assert flip in Path("run/config.yaml").read_text()
