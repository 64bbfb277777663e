"""What scripts/package makes. The archive of the whole program takes minutes to pack, so it is left out."""

import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from conftest import FAMILIES, ROOT, Vit, train_task
from PIL import Image
from server import close_to, serving

USE_THE_WHEEL = """
import dataclasses, json, pathlib, sys, threading, time
import numpy, vit
from PIL import Image

classifier, paths = vit.Classifier("runs/latest", precision="fp32"), sys.argv[1:]
forms = [paths, [pathlib.Path(path).read_bytes() for path in paths], [Image.open(path) for path in paths]]
answers = [[dataclasses.asdict(each) for each in classifier.predict(form)] for form in forms]
mirrored = numpy.asarray(Image.open(paths[0]))[:, ::-1].copy()
answers.append([dataclasses.asdict(classifier.predict(mirrored[:, ::-1]))])
print(json.dumps(answers))

assert "empty" in classifier.predict([b""])[0].error
try:
    classifier.predict("missing.png")
    sys.exit("nothing was raised")
except vit.Error as error:
    assert "missing.png" in str(error)

sys.setswitchinterval(100)  # So this thread runs again only if the other lets go of the GIL.
worker = threading.Thread(target=classifier.predict, args=[paths * 1000])
worker.start()
assert worker.is_alive()
"""


@pytest.fixture(scope="module")
def dist(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("dist")
    environment = {**os.environ, "VIT_DIST": str(folder), "PYTHON": sys.executable}
    subprocess.run([ROOT / "scripts/package", "vit-run", "wheel"], env=environment, check=True)
    return folder


def test_the_runner_needs_only_the_c_library_from_outside(dist: Path, vit: Vit) -> None:
    with tarfile.open(next(dist.glob("vit-run-*.tar.xz"))) as archive:
        archive.extractall("any where", filter="data")
    (folder,) = Path("any where").resolve().iterdir()
    lines = subprocess.check_output(["ldd", folder / "bin/vit-run"], text=True).splitlines()
    outside = {line.split()[0].partition(".")[0] for line in lines if "=>" in line and str(folder) not in line}
    assert outside <= {"libc", "libm", "libdl", "librt", "libpthread", "libresolv"}
    assert list(folder.glob("share/doc/vit/licences/onednn-*/LICENSE"))
    assert str(ROOT) not in (folder / "lib/cmake/vit/vitConfig.cmake").read_text()

    vit("export", "--ckpt", FAMILIES / "hf_vit", "--format", "compact", "--out", "model.vit")
    (expected,) = vit("predict", FAMILIES / "photo.png", "--ckpt", "model.vit")
    with serving("model.vit", program=folder / "bin/vit-run") as server:
        assert server.ask("/predict", (FAMILIES / "photo.png").read_bytes())[1] == close_to(expected | {"path": "-"})


@pytest.mark.parametrize("task", ["multiclass", "multilabel", "regression"])
def test_the_wheel_agrees_with_predict(dist: Path, vit: Vit, task: str) -> None:
    paths = train_task(vit, task)[:1]
    photo = Image.open(paths[0])
    turned = Image.Exif()
    turned[0x0112] = 6
    paths += [Path("turned.png"), Path("clear.png"), Path("grey.png")]
    photo.save(paths[1], exif=turned)
    Image.merge("RGBA", [*photo.split(), photo.convert("L")]).save(paths[2])
    photo.convert("L").save(paths[3])
    wheel = next(dist.glob("*.whl"))
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-index", "--target", "site", wheel], check=True)
    output = subprocess.check_output([sys.executable, "-c", USE_THE_WHEEL, *paths], env={"PYTHONPATH": "site"})

    expected = vit("predict", *paths)
    for answer in expected:
        del answer["path"]
        if "top" in answer:
            answer["top"] = {each["label"]: each["probability"] for each in answer["top"]}
    for answers in json.loads(output):
        given = [{key: value for key, value in answer.items() if value is not None} for answer in answers]
        assert given == close_to(expected[: len(given)])
