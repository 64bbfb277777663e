"""Runs an export as its library's users would, and gives each picture's probabilities by class."""

import json
import sys
from pathlib import Path

from harness import BENCH, serve

Answers = dict[str, list[dict[str, float]]]


def task_of(export: str) -> str:
    return json.loads(Path(export, "config.json").read_text())["vit"]["data.task"]


def with_onnx(export: str, paths: list[str]) -> Answers:
    sys.path.append(str(BENCH.parent / "examples"))
    import predict_onnx

    return {
        "probabilities": [answer["outputs"] for answer in predict_onnx.predict(Path(export), list(map(Path, paths)))]
    }


def with_safetensors(export: str, paths: list[str]) -> Answers:
    import timm
    import torch
    from PIL import Image

    model = timm.create_model(f"local-dir:{export}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.no_grad():
        outputs = torch.cat([model(transform(Image.open(path).convert("RGB"))[None]) for path in paths])
    rows = {"multiclass": outputs.softmax(1), "multilabel": outputs.sigmoid(), "regression": outputs}[
        task_of(export)
    ].tolist()
    return {"probabilities": [dict(zip(model.pretrained_cfg["label_names"], row, strict=True)) for row in rows]}


def with_hf(export: str, paths: list[str]) -> Answers:
    import transformers

    function = {"multiclass": "softmax", "multilabel": "sigmoid", "regression": "none"}[task_of(export)]
    answers = transformers.pipeline("image-classification", export)(paths, top_k=1000, function_to_apply=function)
    return {"probabilities": [{choice["label"]: choice["score"] for choice in answer} for answer in answers]}


if __name__ == "__main__":
    serve({job.__name__: job for job in (with_onnx, with_safetensors, with_hf)})
