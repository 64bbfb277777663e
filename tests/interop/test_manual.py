"""Runs the shell commands of the README and the walk-through as they are typed, with no network and no outside data."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest
from conftest import FAMILIES, ROOT, make_photos

# Tiny models stand in the hub's cache for the real ones.
STAND_INS = {
    "facebook--dinov2-small": FAMILIES / "hf_dinov2_registers",
    "google--siglip2-base-patch16-224": FAMILIES.parent / "siglip" / "model",
}
SERVES = re.compile(r"vit(-run)? (serve|label) ")


@pytest.fixture(autouse=True)
def checkout(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    for name, folder in STAND_INS.items():
        repository = tmp_path / "hub" / f"models--{name}"
        shutil.copytree(folder, repository / "snapshots" / ("0" * 40))
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text("0" * 40)
    (tmp_path / "build").symlink_to(ROOT / "build")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("VIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(ROOT / "build"), prepend=os.pathsep)


def commands_in(page: str) -> Iterator[str]:
    """A `console` block has a `$` before each command, and their output between them."""
    for language, block in re.findall(r"```(sh|console)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        for line in block.splitlines():
            if language == "sh" or line.startswith("$ "):
                yield re.sub("^scripts/", f"{ROOT}/scripts/", line.removeprefix("$ "))


def run_page(page: str) -> int:
    """Servers go on until the end, as in a terminal of their own."""
    commands = list(commands_in(page))
    with ExitStack() as stack:
        for command in commands:
            if not SERVES.match(command):
                subprocess.run(["bash", "-o", "pipefail", "-c", command], check=True)
                continue
            server = stack.enter_context(subprocess.Popen(["bash", "-c", f"exec {command}"], stdout=subprocess.PIPE))
            stack.callback(server.terminate)
            assert server.stdout and server.stdout.readline().startswith(b"http://127.0.0.1:"), command
    return len(commands)


def test_the_readme() -> None:
    paths = make_photos(["1", "2", "3"], 12)
    for folder in ("pile", "tutorial/Data"):
        Path(folder).mkdir(parents=True)
        for path in paths:
            shutil.copy(path, f"{folder}/{path.parent.name}_{path.name}")
    shutil.make_archive("Data", "zip", "tutorial")
    for name in ("new.jpg", "image.jpg"):
        shutil.copy(paths[0], name)
    Path("labels.csv").write_text("".join(f"pile/{p.parent.name}_{p.name},kind {p.parent.name}\n" for p in paths))
    assert run_page("README.md") >= 12


def test_the_walk_through() -> None:
    assert run_page("docs/walkthrough.md") >= 10
