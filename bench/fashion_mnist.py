"""Writes Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017; Debian's dataset-fashion-mnist) as folders of PNGs."""

import gzip
from pathlib import Path

import numpy as np
from PIL import Image

SOURCE = Path("/usr/share/datasets/fashion-mnist")


def export(name: str, rows: range, folder: Path) -> Path:
    """`name` is "train" or "t10k". A folder that is there already is kept."""
    if folder.exists():
        return folder
    pixels = gzip.decompress((SOURCE / f"{name}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((SOURCE / f"{name}-labels-idx1-ubyte.gz").read_bytes())[8:]
    images = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 28, 28)
    for row in rows:
        (folder / str(labels[row])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[row]).save(folder / str(labels[row]) / f"{row}.png")
    return folder
