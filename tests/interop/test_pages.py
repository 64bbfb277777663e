import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import CHROMIUM, FAMILIES, MARKUP, Vit, make_photos

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no Chromium")


def open_page(path: str) -> tuple[str, list[str]]:
    """The page as the browser understood it, and its console."""
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--enable-logging=stderr",
    ]
    command = [str(CHROMIUM), *flags, "--user-data-dir=profile", "--dump-dom", Path(path).resolve().as_uri()]
    result = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    return result.stdout, [line for line in result.stderr.splitlines() if ":CONSOLE" in line]


@pytest.mark.parametrize("classes", [3, 81, 1000])
def test_the_report_opens_cleanly_and_stays_small(vit: Vit, classes: int) -> None:
    make_photos(MARKUP + [f"class {i}" for i in range(classes - 3)], 4 if classes < 100 else 2)
    vit("train", "photos", "--config", "tiny.yaml", "--epochs", 2, "--set", "data.eval_fraction=0.4")
    page, console = open_page("runs/latest/report.html")
    assert console == []
    assert "Confusion matrix" in page and "&lt;img src=x" in page and "汽车" in page
    assert len(page) < 1_000_000


def test_the_audit_opens_cleanly(vit: Vit) -> None:
    paths = make_photos(MARKUP, 8)
    shutil.copy(paths[0], paths[-1])
    paths[1].write_text("")
    vit("audit", "photos", "--pretrained", FAMILIES / "hf_vit", "--report", "audit.html")
    page, console = open_page("audit.html")
    assert console == []
    assert "in different classes" in page and "the file is empty" in page and "&lt;img src=x" in page


def test_a_page_that_reached_outside_itself_would_be_noticed(vit: Vit) -> None:
    make_photos(["a", "b"], 4)
    vit("train", "photos", "--config", "tiny.yaml")
    Path("broken.html").write_text(Path("runs/latest/report.html").read_text().replace("<body>", "<body><img src=x>"))
    assert open_page("broken.html")[1] != []
