"""Runs the image classifiers that vit trains: `vit.Classifier("model.vit").predict("photo.jpg").label`."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, overload

from . import _native
from ._native import Error
from ._pictures import Picture, native_picture

__all__ = ["Classifier", "Error", "Picture", "Prediction"]

# The runtime's threads would otherwise spin for 200 ms after each call, on cores that the program needs.
os.environ.setdefault("KMP_BLOCKTIME", "200us")


@dataclass(frozen=True)
class Prediction:
    """The fields of `vit predict --json`. Those of other tasks than the model's are None."""

    label: str | None = None
    confidence: float | None = None
    labels: list[str] | None = None
    top: dict[str, float] | None = None
    """Probabilities by class or tag, the answer first."""
    value: float | None = None
    interval: tuple[float, float] | None = None
    unfamiliar: bool | None = None
    unfamiliarity: float | None = None
    error: str | None = None
    """Why a picture of a list could not be read."""


class Classifier:
    """A model on the CPU. Threads may share one, and run while it works."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        threads: int = 0,
        precision: str = "auto",
        thresholds: Mapping[str, float] | None = None,
    ) -> None:
        """The arguments are `--ckpt`, `--threads` (0 for every CPU), `--precision` and `--threshold`."""
        self._model = _native.load(os.fsencode(model), threads, precision, dict(thresholds or {}))
        self.info: dict[str, Any] = {name: json.loads(value) for name, value in self._model.describe()}
        self.task: str = self.info["task"]
        self.classes: list[str] = self.info["classes"]

    @overload
    def predict(self, picture: Picture, top_k: int | None = None) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, picture: Sequence[Picture], top_k: int | None = None) -> list[Prediction]: ...
    def predict(self, picture: Any, top_k: int | None = None) -> Prediction | list[Prediction]:
        """A list is faster than its pictures one by one. An unreadable one there gets an `error`; alone, it raises.

        `top` has every tag, or five classes, unless `top_k` says otherwise.
        """
        if top_k is None:
            top_k = len(self.classes) if self.task == "multilabel" else 5
        if top_k < 1:
            raise ValueError("top_k must be at least 1")
        if isinstance(picture, list | tuple):
            return [self._prediction(each) for each in self._model.predict(list(map(native_picture, picture)), top_k)]
        (result,) = self._model.predict([native_picture(picture)], top_k)
        _require_read(picture, result.error)
        return self._prediction(result)

    def embed(self, pictures: Sequence[Picture]) -> list[list[float]]:
        """The features that the head reads, for each picture of a list. Raises Error if one cannot be read."""
        if not isinstance(pictures, list | tuple):
            raise TypeError("embed takes a list of pictures")
        results = self._model.embed(list(map(native_picture, pictures)))
        for picture, result in zip(pictures, results, strict=True):
            _require_read(picture, result.error)
        return [result.features for result in results]

    def _prediction(self, result: _native.Prediction) -> Prediction:
        if result.error:
            return Prediction(error=result.error)
        label, confidence = result.top[0] if self.task == "multiclass" else (None, None)
        top: dict[str, float] = {}
        for name, probability in result.top:
            top.setdefault(name, probability)  # ImageNet has two classes called crane.
        return Prediction(
            label=label,
            confidence=confidence,
            labels=[tag for tag, _ in result.tags] if self.task == "multilabel" else None,
            top=top or None,
            value=result.value,
            interval=result.interval,
            unfamiliar=None if result.unfamiliarity is None else result.is_unfamiliar,
            unfamiliarity=result.unfamiliarity,
        )


def _require_read(picture: Picture, error: str) -> None:
    if error:
        raise Error(f"{picture if isinstance(picture, str | os.PathLike) else 'the picture'}: {error}")
