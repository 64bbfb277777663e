"""The peers' side of the inference benchmarks. Throughput is timed with the inputs prepared and in memory."""

import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from harness import serve

THREADS = int(os.environ["OMP_NUM_THREADS"])


def inputs_of(folder: str) -> Any:
    """The pictures of a folder, as the benchmark's models take them."""
    pixels = np.stack([np.asarray(Image.open(path)) for path in sorted(Path(folder).iterdir())])
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2) / 127.5 - 1, dtype=np.float32)


def export(architecture: str, size: int, folder: str, pictures: str) -> dict[str, Any]:
    """Saves a model with random weights for `vit`, ONNX Runtime and OpenVINO, and returns its fp32 probabilities."""
    import nncf
    import onnxruntime.quantization
    import openvino
    import timm
    import torch

    torch.manual_seed(0)
    preparing = {"input_size": (3, size, size), "mean": [0.5] * 3, "std": [0.5] * 3, "crop_pct": 1.0}
    overlay = {**preparing, "custom_load": False}
    model = timm.create_model(architecture, img_size=size, num_classes=1000, pretrained_cfg_overlay=overlay).eval()
    torch.nn.init.normal_(model.head.weight, std=2 / model.embed_dim**0.5)  # So that some classes stand out.
    out = Path(folder)
    timm.models._hub.save_for_hf(model, out, model_args={"img_size": size}, safe_serialization=True)
    images = inputs_of(pictures)[:8]
    example = (torch.from_numpy(images[:2]),)
    torch.onnx.export(
        model, example, out / "fp32.onnx", input_names=["x"], dynamic_shapes=({0: "n"},), external_data=False
    )
    onnxruntime.quantization.quantize_dynamic(
        out / "fp32.onnx", out / "int8.onnx", op_types_to_quantize=["MatMul"], per_channel=True
    )
    calibration = nncf.Dataset(list(images[:2, None]))
    program = torch.export.export(model, example, dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    for route, source in {"onnx": out / "fp32.onnx", "torch": program}.items():
        converted = openvino.convert_model(source)
        openvino.save_model(converted, out / f"default-{route}.xml", compress_to_fp16=False)
        quantized = nncf.quantize(converted, calibration, model_type=nncf.ModelType.TRANSFORMER, subset_size=2)
        openvino.save_model(quantized, out / f"int8-{route}.xml", compress_to_fp16=False)
    with torch.no_grad():
        return {"probabilities": model(torch.from_numpy(images)).softmax(1)[0].tolist()}


def milliseconds_per_image(run: Callable[[], object], images: int, seconds: float) -> float:
    warm_until = time.perf_counter() + seconds / 2
    while time.perf_counter() < warm_until:
        run()
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1000 * float(np.median(times)) / images


def openvino_runner(path: Path, images: Any, throughput: bool) -> Callable[[], Any]:
    """Latency mode takes the batch at once; throughput mode spreads its images over parallel streams."""
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape([1 if throughput else len(images), *images.shape[1:]])
    hint = "THROUGHPUT" if throughput else "LATENCY"
    compiled = core.compile_model(model, "CPU", {"PERFORMANCE_HINT": hint, "INFERENCE_NUM_THREADS": THREADS})
    if not throughput:
        return lambda: compiled(images)[0][0]
    queue = openvino.AsyncInferQueue(compiled)
    answers = {}
    queue.set_callback(lambda request, index: answers.update({index: request.get_output_tensor().data[0].copy()}))

    def run() -> Any:
        for index, image in enumerate(images):
            queue.start_async(image[None], index)
        queue.wait_all()
        return answers[0]

    return run


def onnx_runner(path: Path, images: Any) -> Callable[[], Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(path, options)
    return lambda: session.run(None, {"x": images})[0][0]


def timed(folder: str, pictures: str, engine: str, precision: str, batch: int, seconds: float) -> dict[str, Any]:
    images = inputs_of(pictures)[:batch]
    if engine == "onnxruntime":
        run = onnx_runner(Path(folder) / f"{precision}.onnx", images)
    else:
        run = openvino_runner(Path(folder) / f"{precision}.xml", images, engine == "openvino-throughput")
    odds = np.exp(run() - run().max())
    return {"ms": milliseconds_per_image(run, batch, seconds), "probabilities": (odds / odds.sum()).tolist()}


def timm_script(folder: str, paths: list[str], draft: bool) -> dict[str, Any]:
    """What a user would write. `draft` lets Pillow decode JPEGs at reduced scale, which timm's own loader does not."""
    import timm
    import torch

    architecture = json.loads((Path(folder) / "config.json").read_text())["architecture"]
    model = timm.create_model(architecture, checkpoint_path=Path(folder) / "model.safetensors").eval()
    transform = timm.data.create_transform(224, crop_pct=1.0, interpolation="bicubic", mean=[0.5] * 3, std=[0.5] * 3)

    class Photos(torch.utils.data.Dataset):
        def __len__(self) -> int:
            return len(paths)

        def __getitem__(self, index: int) -> Any:
            image = Image.open(paths[index])
            if draft:
                image.draft("RGB", (448, 448))
            return transform(image.convert("RGB"))

    loader = torch.utils.data.DataLoader(Photos(), batch_size=8, num_workers=THREADS if len(paths) > 1 else 0)
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=len(paths) > 1):
        return {"probabilities": torch.cat([model(batch).float().softmax(1) for batch in loader])[0].tolist()}


def transformers_outputs(name: str, paths: list[str], out: str) -> dict[str, Any]:
    """Saves a classifier's fp32 probabilities, or a backbone's features."""
    import torch
    import transformers

    classifier = "ForImageClassification" in transformers.AutoConfig.from_pretrained(name).architectures[0]
    model = (transformers.AutoModelForImageClassification if classifier else transformers.AutoModel).from_pretrained(
        name
    )
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    with torch.no_grad():
        results = [model(**processor(transformers.image_utils.load_image(path), return_tensors="pt")) for path in paths]
    np.save(out, torch.cat([r.logits.softmax(1) if classifier else r.pooler_output for r in results]).numpy())
    return {"labels": [model.config.id2label[i] for i in range(model.config.num_labels)]}


if __name__ == "__main__":
    serve({job.__name__: job for job in (export, timed, timm_script, transformers_outputs)})
