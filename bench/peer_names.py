"""transformers' side of guessing from names."""

import os
import time
from typing import Any

import torch
import transformers
from PIL import Image

from harness import serve

TEMPLATE = "this is a photo of {}."


def pipeline(model: str, names: list[str], paths: list[str]) -> dict[str, Any]:
    """In the fastest of a few settings. `choosing` is the time that finding it took."""
    torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    types = [torch.float32] + [torch.bfloat16] * torch.cpu._is_avx512_bf16_supported()
    started = time.perf_counter()

    def run(classifier: Any, some: list[str], batch: int) -> list[str]:
        answers = classifier(some, candidate_labels=names, hypothesis_template=TEMPLATE, batch_size=batch)
        return [answer[0]["label"] for answer in answers]

    trials = []
    for dtype in types:
        classifier = transformers.pipeline("zero-shot-image-classification", model, dtype=dtype, device="cpu")
        run(classifier, paths[:2], 1)
        for batch in (1, 8):
            start = time.perf_counter()
            run(classifier, paths[:8], batch)
            trials.append((time.perf_counter() - start, batch, str(dtype)))
    choosing = time.perf_counter() - started
    _, batch, type_name = min(trials)
    dtype = next(each for each in types if str(each) == type_name)
    classifier = transformers.pipeline("zero-shot-image-classification", model, dtype=dtype, device="cpu")
    return {"labels": run(classifier, paths, batch), "choosing": choosing}


def probabilities(model: str, names: list[str], paths: list[str], resizer: str) -> dict[str, Any]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    processor = transformers.AutoImageProcessor.from_pretrained(model, backend=resizer)
    network = transformers.AutoModel.from_pretrained(model)
    texts = [TEMPLATE.format(name).lower() for name in names]
    images = [Image.open(path).convert("RGB") for path in paths]
    with torch.no_grad():
        tokens = tokenizer(texts, padding="max_length", max_length=64, return_tensors="pt")
        logits = network(**tokens, **processor(images, return_tensors="pt")).logits_per_image
        return {"probabilities": logits.softmax(1).tolist()}


if __name__ == "__main__":
    serve({"pipeline": pipeline, "probabilities": probabilities})
