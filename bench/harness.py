"""What the benchmarks share: running `vit` and the peers as processes, and measuring them from outside."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent
VIT = Path(os.environ.get("VIT_BUILD", BENCH.parent / "build")) / "vit"
BACKBONE = "facebook/dinov2-small"


@dataclass
class Measured:
    seconds: float
    peak_mb: float
    lines: list[Any]

    @property
    def result(self) -> Any:
        return self.lines[-1]


@dataclass
class Bench:
    """`work` is a scratch folder, and the working folder of every process."""

    data: Path
    work: Path
    threads: int
    seconds: float
    only: str
    with_compile: bool
    device: str
    seeds: int

    def wants(self, name: str) -> bool:
        return re.search(self.only, name) is not None

    def peak_gflops(self, avx2: bool = False) -> dict[str, float]:
        return self.measure([VIT.parent / "measure_peak", self.threads], avx2).result

    def measure(
        self, command: Sequence[object], avx2: bool = False, keep_output: bool = True, cache: str | None = None
    ) -> Measured:
        """Runs a command that prints lines of JSON. It finds kept features only under the same `cache` name."""
        # CI switches off the telemetry of OpenVINO's tools.
        environment = {**os.environ, "OMP_NUM_THREADS": str(self.threads), "CI": "true"}
        if avx2:
            environment |= {
                "ONEDNN_MAX_CPU_ISA": "AVX2",
                "ATEN_CPU_CAPABILITY": "avx2",
                "MKL_ENABLE_INSTRUCTIONS": "AVX2",
            }
        with (
            tempfile.TemporaryFile("w+") as out,
            tempfile.TemporaryFile("w+") as err,
            tempfile.TemporaryDirectory() as empty,
        ):
            environment["VIT_CACHE"] = str(self.work / "caches" / cache) if cache else empty
            start = time.perf_counter()
            process = subprocess.Popen(
                [str(word) for word in command], stdout=out, stderr=err, cwd=self.work, env=environment
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
            out.seek(0)
            err.seek(0)
            if process.returncode != 0:
                raise RuntimeError(f"{command[:3]} failed:\n{err.read()[-2000:]}")
            lines = [json.loads(line) for line in out if line.startswith("{")] if keep_output else []
            return Measured(seconds, usage.ru_maxrss / 1024, lines)

    def vit(
        self, *arguments: object, avx2: bool = False, keep_output: bool = True, cache: str | None = None
    ) -> Measured:
        flags = ["--json", "--quiet", "--device", self.device, "--threads", self.threads]
        return self.measure([VIT, *arguments, *flags], avx2, keep_output, cache)

    def peer(self, script: str, job: str, avx2: bool = False, **options: object) -> Measured:
        """Calls the function `job` of `script` in a process of its own, so that its memory is its own too."""
        return self.measure([sys.executable, BENCH / script, job, json.dumps(options, default=str)], avx2)

    @property
    def vehicles(self) -> Path:
        return self.data / "vehicles" / "Data.zip"


def serve(jobs: dict[str, Any]) -> None:
    """The other end of Bench.peer."""
    print(json.dumps(jobs[sys.argv[1]](**json.loads(sys.argv[2]))))


def row(*cells: object) -> None:
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def table(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def verdict(value: float, target: float, unit: str = "×") -> str:
    return f"{value:.2f}{unit} (target {target:g}{unit}{'' if value >= target else ', missed'})"


def require(condition: bool, message: str) -> None:
    """A time means nothing if the answer is wrong."""
    if not condition:
        raise RuntimeError(message)


def forward_gflop(shape: dict[str, Any]) -> float:
    """The products that `vit` does for one image. Its last block is for the class token alone, and next to nothing."""
    width, patches = shape["embed_dim"], (shape["image_size"] // shape["patch_size"]) ** 2
    per_token = 4 * width**2 + 2 * width * shape.get("mlp_dim", 4 * width) + 2 * (patches + 1) * width
    return 2e-9 * (((shape["depth"] - 1) * (patches + 1) + 1) * per_token + 3 * shape["image_size"] ** 2 * width)


def vit_shape(
    width: int, heads: int, size: int = 224, patch: int = 16, depth: int = 12, **more: object
) -> dict[str, Any]:
    return {"image_size": size, "patch_size": patch, "embed_dim": width, "depth": depth, "num_heads": heads, **more}


TINY, SMALL, BASE = vit_shape(192, 3), vit_shape(384, 6), vit_shape(768, 12)
