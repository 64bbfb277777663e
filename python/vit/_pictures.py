"""Turns what Python calls a picture into what the runtime reads. Neither Pillow nor NumPy is needed for the others."""

import io
import os
import sys
from typing import Any, BinaryIO, Protocol


class HasPixels(Protocol):
    """A Pillow image, or a uint8 array of height x width x 3 in RGB, or of height x width."""

    @property
    def __array_interface__(self) -> Any: ...


Picture = str | os.PathLike[str] | bytes | bytearray | BinaryIO | HasPixels


def native_picture(picture: Picture) -> object:
    if isinstance(picture, str | os.PathLike):
        return (os.fsencode(picture),)
    if isinstance(picture, bytes | bytearray):
        return bytes(picture)
    if "PIL.Image" in sys.modules and isinstance(picture, sys.modules["PIL.Image"].Image):
        return from_pillow(picture)
    if hasattr(picture, "__array__"):
        return from_array(picture)
    if hasattr(picture, "read"):
        return bytes(picture.read())
    raise TypeError(
        f"a picture is a path, bytes, an open file, a Pillow image or an array, not {type(picture).__name__}"
    )


def from_pillow(image: Any) -> object:
    from PIL import ImageOps

    image = ImageOps.exif_transpose(image)
    is_deep = image.mode.startswith(("I", "F"))
    if is_deep or image.has_transparency_data:
        # The model has its own range and background, which it applies to files.
        file = io.BytesIO()
        (image if is_deep else image.convert("RGBA")).save(file, "TIFF" if is_deep else "PNG", compress_level=0)
        return file.getvalue()
    pixels = (image if image.mode == "RGB" else image.convert("RGB")).tobytes()
    return memoryview(pixels).cast("B", (image.height, image.width, 3))


def from_array(picture: Any) -> object:
    import numpy as np

    array = np.asarray(picture)
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,)):
        raise ValueError(
            "an array must be uint8, and height x width x 3 in RGB, or height x width;"
            f" this is {array.dtype} {array.shape}"
        )
    return np.ascontiguousarray(np.broadcast_to(np.atleast_3d(array), (*array.shape[:2], 3)))
