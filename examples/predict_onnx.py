"""Runs an exported model with ONNX Runtime, following only what the file says: predict_onnx.py MODEL.onnx IMAGE..."""

import json
import sys
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from PIL import Image, ImageOps


def resized(image: Image.Image, width: int, height: int, method: Image.Resampling) -> Image.Image:
    """Across, then down, as vit does. Left to itself, Pillow 13 takes tall pictures down first and rounds otherwise."""
    return image.resize((width, image.height), method).resize((width, height), method)


def as_levels(image: Image.Image, rule: dict[str, str]) -> Image.Image:
    """Pillow keeps more than 8 bits for grey pictures only. Deep colour, and `bands`, need another reader."""
    if not image.mode.startswith(("I", "F")):
        return image
    low, high = json.loads(rule["range"]) or (0, 65535)
    levels = (np.asarray(image, np.float64) - low) * 255 / (high - low)
    return Image.fromarray(np.floor(levels.clip(0, 255) + 0.5).astype(np.uint8))


def width_and_height(size: str) -> tuple[int, int]:
    sides = json.loads(size)
    return (sides, sides) if isinstance(sides, int) else (sides[1], sides[0])


def prepare(path: Path, rule: dict[str, str]) -> Any:
    colour = tuple(json.loads(rule["pad_colour"]))
    frame, method = width_and_height(rule["resize_to"]), Image.Resampling[rule["interpolation"].upper()]
    upright = as_levels(ImageOps.exif_transpose(Image.open(path)), rule).convert("RGBA")
    image = Image.alpha_composite(Image.new("RGBA", upright.size, (int(rule["background"]),) * 3), upright)
    image = image.convert("RGB" if len(colour) == 3 else "L")
    scales = [Fraction(to, length) for to, length in zip(frame, image.size, strict=True)]
    if rule["resize"] == "squash":
        image = resized(image, *frame, method)
    elif rule["resize"] == "crop":
        image = resized(image, int(image.width * max(scales)), int(image.height * max(scales)), method)
    else:
        width, height = (max(1, int(length * min(scales) + Fraction(1, 2))) for length in image.size)
        image, inner = Image.new(image.mode, frame, colour), resized(image, width, height, method)
        image.paste(inner, ((frame[0] - width) // 2, (frame[1] - height) // 2))
    width, height = width_and_height(rule["image_size"])
    spare = (image.width - width, image.height - height)
    left, top = (n // 2 if rule["crop_rounding"] == "down" else round(n / 2) for n in spare)
    return np.atleast_3d(image.crop((left, top, left + width, top + height)))


def answer_of(outputs: dict[str, float], rule: dict[str, str]) -> dict[str, Any]:
    thresholds = json.loads(rule["thresholds"])
    if rule["task"] == "regression":
        (value,) = outputs.values()
        return {"value": value}
    if rule["task"] == "multilabel":
        return {"labels": [tag for tag, probability in outputs.items() if probability >= thresholds.get(tag, 0.5)]}
    reaching = [name for name, threshold in thresholds.items() if outputs[name] >= threshold]
    others = [name for name in outputs if name not in thresholds]
    return {"label": max(reaching or others or outputs, key=lambda name: outputs[name])}


def predict(model: Path, paths: list[Path]) -> list[dict[str, Any]]:
    """For each picture: its answer, the `outputs` by class, and whether it is `unfamiliar`, if the model can tell."""
    session = onnxruntime.InferenceSession(model)
    rule = session.get_modelmeta().custom_metadata_map
    rows, *flags = session.run(None, {"pixels": np.stack([prepare(path, rule) for path in paths])})
    answers = []
    for i, row in enumerate(rows):
        outputs = dict(zip(json.loads(rule["classes"]), row.tolist(), strict=True))
        unfamiliar = bool(flags[0][i]) if flags else None
        answers.append({**answer_of(outputs, rule), "outputs": outputs, "unfamiliar": unfamiliar})
    return answers


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    for answer in predict(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]]):
        print(json.dumps(answer, ensure_ascii=False))
