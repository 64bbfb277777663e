"""The server, through the clients that people use."""

import base64
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tritonclient.http as triton
from conftest import CHROMIUM, FAMILIES, MARKUP, Vit, make_photos, train_task
from huggingface_hub import InferenceClient
from playwright.sync_api import expect, sync_playwright
from server import close_to, serving

PHOTO = FAMILIES / "photo.png"
MODEL = FAMILIES / "hf_vit"


def curl(*arguments: str) -> object:
    return json.loads(subprocess.check_output(["curl", "-s", "--noproxy", "*", *arguments]))


@pytest.mark.parametrize("task", ["multiclass", "multilabel", "regression"])
def test_every_client_gets_the_answers_of_predict(vit: Vit, task: str) -> None:
    paths = train_task(vit, task)[::100]
    expected = vit("predict", *paths)
    first = expected[0]
    with serving("runs/latest") as server:
        assert curl("--data-binary", f"@{paths[0]}", f"{server.address}/predict") == close_to(first | {"path": "-"})
        form = [word for path in paths for word in ("-F", f"file=@{path};filename={path}")]
        assert curl(*form, f"{server.address}/predict") == close_to(expected)

        scores = InferenceClient(server.address).image_classification(paths[0])
        top = [[each["label"], each["probability"]] for each in first.get("top", [])]
        assert [[each.label, each.score] for each in scores] == close_to(top or [[scores[0].label, first["value"]]])

        client = triton.InferenceServerClient(server.address.removeprefix("http://"))
        assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("any")
        metadata = client.get_model_metadata("any")
        images = triton.InferInput("image", [len(paths)], "BYTES")
        images.set_data_from_numpy(np.array([path.read_bytes() for path in paths], dtype=object))
        result = client.infer("any", [images], request_id="7")
        outputs = {each["name"]: result.as_numpy(each["name"]).tolist() for each in metadata["outputs"]}
        assert result.get_response()["id"] == "7"
        for index, answer in enumerate(expected):
            answer["probabilities"] = [each["probability"] for each in sorted(answer.get("top", []), key=str)]
            answer["label"] = answer.get("label", "").encode()
            answer["labels"] = ";".join(answer.get("labels", [])).encode()
            assert {name: rows[index] for name, rows in outputs.items()} == close_to({n: answer[n] for n in outputs})


def test_pictures_may_come_in_json(vit: Vit) -> None:
    (expected,) = vit("predict", PHOTO, "--ckpt", MODEL)
    text = base64.b64encode(PHOTO.read_bytes()).decode()
    with serving(MODEL) as server:
        (only,) = InferenceClient(server.address).image_classification(PHOTO, top_k=1)
        assert only.label == expected["label"]
        status, both = server.ask("/", {"inputs": [text, f"data:image/png;base64,{text}"]})
        assert (status, [scores[0]["label"] for scores in both]) == (200, [expected["label"]] * 2)
        images = triton.InferInput("image", [1], "BYTES")
        images.set_data_from_numpy(np.array([text], dtype=object), binary_data=False)
        client = triton.InferenceServerClient(server.address.removeprefix("http://"))
        result = client.infer("any", [images], "1", [triton.InferRequestedOutput("label", binary_data=False)])
        assert result.get_response()["outputs"] == [
            {"name": "label", "datatype": "BYTES", "shape": [1], "data": [expected["label"]]}
        ]
        assert server.ask("/info")[1] == vit("info", "--ckpt", MODEL)[0]
        assert server.metric("vit_pictures_total", outcome="answered") == 4


@pytest.mark.skipif(CHROMIUM is None, reason="there is no Chromium")
def test_the_page_shows_answers_and_heat_maps_as_text(vit: Vit) -> None:
    photo = make_photos(MARKUP, 8)[0]
    Path("<b>.png").write_text("no picture")
    vit("train", "photos", "--config", "tiny.yaml")
    with serving("runs/latest", key="secret") as server, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        failures: list[object] = []
        page.on("pageerror", lambda error: failures.append(error))
        page.goto(server.address)
        page.get_by_label("This server needs its key").fill("secret")
        page.get_by_role("button", name="Use it").click()
        expect(page.locator("#model")).to_contain_text(MARKUP[0])
        page.locator("#files").set_input_files([photo, Path("<b>.png")])
        expect(page.locator("h2")).to_have_text(["No answer", vit("predict", photo)[0]["label"]])
        expect(page.locator(".name").first).to_have_text("<b>.png")
        assert page.locator(".heat").last.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
        assert failures == []
