import contextlib
import csv
import shutil
import subprocess
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import pytest
from conftest import CHROMIUM, FAMILIES, MARKUP, ROOT, Vit, make_photos
from playwright.sync_api import Page, expect, sync_playwright

BACKBONE = FAMILIES / "hf_dinov2_registers"

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no Chromium")


@pytest.fixture
def page() -> Iterator[Page]:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        failures: list[object] = []
        page.on("pageerror", lambda error: failures.append(error))
        yield page
        assert failures == []


@contextlib.contextmanager
def labelling(*arguments: str) -> Iterator[str]:
    """Gives the address, and ends with `kill -9`."""
    command = [str(ROOT / "build/vit"), "label", *arguments, "--pretrained", str(BACKBONE)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def saved() -> dict[str, dict[str, str]]:
    with Path("labels.csv").open() as file:
        return {row["path"]: row for row in csv.DictReader(file)}


def class_of(title: str | None) -> str:
    return Path(str(title).splitlines()[-1]).parent.name


def test_a_pile_is_labelled_by_keyboard_and_nothing_is_lost(vit: Vit, page: Page) -> None:
    make_photos(MARKUP, 40)
    with labelling("photos", "--unlabelled") as address:
        page.goto(address)
        expect(page.locator("section input").first).to_be_focused()
        for group in page.locator("section").all():
            page.keyboard.insert_text(class_of(group.locator("figure").first.get_attribute("title")))
            page.keyboard.press("Enter")
        expect(page.locator("#sections.next figure")).to_have_count(20)
        names = page.locator("#classes span").all_text_contents()
        assert sorted(names) == sorted(MARKUP)
        for figure in page.locator("figure").all()[:5]:
            page.keyboard.press(str(1 + names.index(class_of(figure.get_attribute("title")))))
        expect(page.locator("figure.saved")).to_have_count(5)
        page.keyboard.press("Backspace")
        expect(page.locator("figure.saved")).to_have_count(4)
        count = len(saved()) + 16
        page.keyboard.press("Enter")
        expect(page.locator("#count")).to_have_text(f"{count} of 120 labelled")
        page.reload()
        expect(page.locator("#count")).to_have_text(f"{count} of 120 labelled")
    page.keyboard.press("1")
    expect(page.get_by_role("alert")).to_contain_text("Not saved")

    assert [row["how"] for row in saved().values()] == ["chosen"] * (count - 16) + ["confirmed"] * 16
    with labelling("photos", "--unlabelled") as address:
        page.goto(address)
        expect(page.locator("#count")).to_have_text(f"{count} of 120 labelled")
    (run,) = vit("train", "labels.csv", "--pretrained", BACKBONE)
    assert sorted(run["classes"]) == sorted(MARKUP) and run["accuracy"] > 0.9


@pytest.mark.usefixtures("vit")
def test_labelled_photos_start_with_the_suspects(page: Page) -> None:
    make_photos(["a", "b", "c"], 30)
    shutil.move("photos/a/0.png", "photos/b/misfiled.png")
    with labelling("photos") as address:
        page.goto(address)
        expect(page.locator("figcaption").first).to_have_text("b, or a?", timeout=60_000)
        page.keyboard.type("a\n")
        expect(page.locator("figcaption").first).to_have_text("✓ a")
    assert saved()["photos/b/misfiled.png"]["label"] == "a" and len(saved()) == 90


@pytest.mark.usefixtures("vit")
def test_only_its_own_page_gets_only_its_own_photos() -> None:
    make_photos(["a", "b"], 2)

    def status(address: str, **headers: str) -> int:
        try:
            return urllib.request.urlopen(urllib.request.Request(address, headers=headers)).status
        except urllib.error.HTTPError as error:
            return error.code

    with labelling("photos") as address:
        assert status(address + "small/0") == 200
        assert status(address[:-2] + "x/small/0") == status(address, Host="site.example") == 403
        assert status(address + "small/0", Origin="http://site.example") == 403
        assert [status(address + path) for path in ("small/4", "small/-1", "tiny.yaml")] == [400, 400, 404]
