"""What a Python user would deploy: LitServe with timm or OpenVINO, and ONNX Runtime with Pillow."""

import io
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import litserve
import numpy as np
from fastapi import Request
from PIL import Image

from harness import serve

THREADS = int(os.environ["OMP_NUM_THREADS"])


def pixels_of(file: Any, size: tuple[int, int]) -> Any:
    image = Image.open(file)
    image.draft("RGB", size)
    return np.asarray(image.convert("RGB").resize(size, Image.Resampling.BICUBIC))


class Classifier(litserve.LitAPI):
    """Runs model/, a timm folder, or model.onnx."""

    def __init__(self, engine: str, size: tuple[int, int], threads: int, batch: int) -> None:
        super().__init__(max_batch_size=batch, batch_timeout=0.002 if batch > 1 else 0)
        self.engine, self.size, self.threads = engine, size, threads

    def setup(self, device: str) -> None:
        self.forward = self.in_timm() if self.engine == "timm" else self.in_openvino()

    def in_timm(self) -> Any:
        import timm
        import torch

        torch.set_num_threads(self.threads)
        model = timm.create_model("local-dir:model", pretrained=True).eval()
        mean, deviation = (255 * torch.tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))

        def forward(pixels: Any) -> Any:
            with torch.inference_mode(), torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
                images = ((torch.from_numpy(pixels) - mean) / deviation).permute(0, 3, 1, 2)
                return model(images).float().softmax(1).numpy()

        return forward

    def in_openvino(self) -> Any:
        import openvino

        options = {"INFERENCE_NUM_THREADS": self.threads, "ENABLE_CPU_PINNING": False}
        compiled = openvino.Core().compile_model("model.onnx", "CPU", options)
        return lambda pixels: compiled(pixels)[0]

    def decode_request(self, request: Request) -> Any:
        return pixels_of(io.BytesIO(request["file"].file.read()), self.size)

    def predict(self, pixels: Any) -> Any:
        return list(self.forward(np.stack(pixels))) if self.max_batch_size > 1 else self.forward(np.stack([pixels]))[0]

    def encode_response(self, probabilities: Any) -> dict[str, float]:
        return {"index": int(probabilities.argmax()), "confidence": float(probabilities.max())}


def lit_server(engine: str, size: list[int], workers: int, batch: int, port: int) -> None:
    api = Classifier(engine, (size[0], size[1]), THREADS // workers, batch)
    server = litserve.LitServer(api, accelerator="cpu", workers_per_device=workers, timeout=False)
    server.run(host="127.0.0.1", port=port, num_api_servers=1, log_level="error", generate_client_file=False)


def best_rate(work: Any, count: int) -> float:
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return count / min(seconds)


def onnx_runtime(model: str, size: list[int], paths: list[str]) -> dict[str, float]:
    """A thread for each core, each with a picture of its own, which beats one session on all cores."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)

    def answer(path: str) -> Any:
        return session.run(None, {"pixels": pixels_of(path, (size[0], size[1]))[None]})[0].argmax()

    with ThreadPoolExecutor(THREADS) as pool:
        return {"rate": best_rate(lambda: list(pool.map(answer, paths)), len(paths))}


def wheel(site: str, model: str, paths: list[str]) -> dict[str, float]:
    sys.path.insert(0, site)
    import vit

    classifier = vit.Classifier(Path(model), threads=THREADS)
    return {"rate": best_rate(lambda: classifier.predict(paths), len(paths))}


if __name__ == "__main__":
    serve({job.__name__: job for job in (lit_server, onnx_runtime, wheel)})
