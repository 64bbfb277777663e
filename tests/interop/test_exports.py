import json
from pathlib import Path

import onnx
import pytest
from conftest import FAMILIES, Vit, make_photos, train_task
from PIL import Image
from safetensors import safe_open

import predict_onnx

SETTINGS = [
    "",
    "model.stem=conv model.class_token=false model.pool=mean model.norm_after_pool=true",
    "model.depth=1 model.qkv_bias=false model.activation=relu model.qk_scale=0.7 model.layer_norm_eps=1e-2",
    "model.registers=2 model.layer_scale=0.5 model.pool=class_mean preprocess.resize=pad preprocess.mean=[0.2,0.5,0.7]",
    "model.distillation_token=true model.pool=distilled preprocess.resize=crop preprocess.crop_fraction=0.8",
    "model.in_channels=1 preprocess.resize=crop preprocess.crop_rounding=even preprocess.interpolation=bicubic",
    "model.class_token=false model.pool=attention model.activation=gelu_tanh model.unit_features=true",
    "model.image_size=[16,48] model.stem=conv preprocess.resize=pad",
    "model.image_size=[48,24] preprocess.resize=crop preprocess.crop_fraction=0.9",
]


def assert_onnx_agrees(vit: Vit, paths: list[Path]) -> None:
    vit("export", "--format", "onnx", "--out", "model.onnx")
    onnx.checker.check_model("model.onnx", full_check=True)
    for some in (paths[:1], paths):
        for ours, theirs in zip(vit("predict", *some), predict_onnx.predict(Path("model.onnx"), some), strict=True):
            outputs = theirs.pop("outputs")
            if "top" in ours:
                assert outputs == pytest.approx({top["label"]: top["probability"] for top in ours["top"]}, abs=1e-4)
            if "labels" in ours:
                assert sorted(theirs.pop("labels")) == sorted(ours["labels"])
            assert theirs == pytest.approx({key: ours[key] for key in theirs}, abs=1e-3)


@pytest.mark.parametrize("settings", SETTINGS)
def test_onnx_runtime_agrees_with_predict(vit: Vit, settings: str) -> None:
    paths = make_photos(["a", "b", "ça"], 8)
    vit("train", "photos", "--config", "tiny.yaml", *(f"--set={key}" for key in settings.split()))
    assert_onnx_agrees(vit, paths)


def test_the_temperature_is_in_the_graph(vit: Vit) -> None:
    paths = make_photos(["a", "b", "c"], 8)
    vit("train", "photos", "--pretrained", FAMILIES / "hf_dinov2")
    assert abs(vit("info")[0]["temperature"] - 1) > 0.1
    assert_onnx_agrees(vit, paths)


@pytest.mark.parametrize("task", ["multiclass", "multilabel", "regression"])
def test_every_task_and_unfamiliar_pictures_agree(vit: Vit, task: str) -> None:
    paths = train_task(vit, task)
    paths.append(Path("odd.png"))
    Image.new("RGB", (50, 50), (255, 0, 255)).save(paths[-1])
    assert {answer["unfamiliar"] for answer in vit("predict", *paths)} == {False, True}
    assert_onnx_agrees(vit, paths)


def test_int8_is_small_and_close_in_onnx_runtime(vit: Vit) -> None:
    paths = make_photos(["a", "b", "c"], 8)
    vit("train", "photos", "--config", "tiny.yaml", "--set", "model.embed_dim=128", "--set", "model.depth=6")
    for precision in ("fp32", "int8"):
        vit("export", "--format", "onnx", "--out", f"{precision}.onnx", precision=precision)
    onnx.checker.check_model("int8.onnx", full_check=True)
    assert "MatMulInteger" in {node.op_type for node in onnx.load("int8.onnx").graph.node}
    assert Path("int8.onnx").stat().st_size < 0.4 * Path("fp32.onnx").stat().st_size
    exact, rounded = (predict_onnx.predict(Path(name), paths) for name in ("fp32.onnx", "int8.onnx"))
    for one, other in zip(exact, rounded, strict=True):
        assert other["outputs"] == pytest.approx(one["outputs"], abs=0.02)


def test_the_safetensors_library_opens_a_compact_model(vit: Vit) -> None:
    vit("export", "--ckpt", FAMILIES / "hf_vit", "--format", "compact", "--out", "model.vit", precision="int8")
    with safe_open("model.vit", "np") as file:
        names = file.keys()
        assert {file.get_slice(name).get_dtype() for name in names} == {"I8", "BF16", "F32"}


def test_the_safetensors_library_reads_the_weights_and_the_config(vit: Vit) -> None:
    vit("export", "--ckpt", FAMILIES / "timm_mean", "--format", "safetensors", "--out", "model.safetensors")
    with (
        safe_open("model.safetensors", "np") as ours,
        safe_open(FAMILIES / "timm_mean/model.safetensors", "np") as timm,
    ):
        names = timm.keys()
        assert ours.keys() == names
        assert all((ours.get_tensor(name) == timm.get_tensor(name)).all() for name in names)
        assert json.loads(ours.metadata()["config"])["num_classes"] == len(timm.get_tensor("head.bias"))
