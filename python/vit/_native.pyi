class Error(Exception): ...

class Prediction:
    error: str
    top: list[tuple[str, float]]
    tags: list[tuple[str, float]]
    value: float | None
    interval: tuple[float, float] | None
    unfamiliarity: float | None
    is_unfamiliar: bool

class Embedding:
    error: str
    features: list[float]

class Classifier:
    def describe(self) -> list[tuple[str, str]]: ...
    def predict(self, pictures: list[object], top_k: int, /) -> list[Prediction]: ...
    def embed(self, pictures: list[object], /) -> list[Embedding]: ...

def load(model: bytes, threads: int, precision: str, thresholds: dict[str, float], /) -> Classifier: ...
