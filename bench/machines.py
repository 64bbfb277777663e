"""A GPU against PyTorch, and scaling over threads and processes. These need no data set, and no peer but torch."""

import contextlib
import json
import math
import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from harness import BASE, TINY, VIT, Bench, Measured, row, table, verdict, vit_shape

MPIRUN = VIT.parents[1] / ".env/build/bin/mpirun"


def drawn_jpegs(bench: Bench) -> Path:
    folder = bench.work / "drawn"
    if not folder.exists():
        subprocess.run([VIT.parent / "draw_vehicles", folder], check=True)
        for path in list(folder.glob("*/*.png")):
            Image.open(path).resize((320, 240)).save(path.with_suffix(".jpg"), quality=90)
            path.unlink()
    return folder


def train(
    bench: Bench, shape: dict[str, Any], batch: int, steps: int, *flags: object, launcher: Sequence[object] = ()
) -> Measured:
    recipe = {"batch_size": batch, "epochs": 10**6, "max_steps": steps, "save_steps": 0, "eval_epochs": 0}
    (bench.work / "case.yaml").write_text(json.dumps({"data": {"eval_fraction": 0}, "model": shape, "train": recipe}))
    shutil.rmtree(bench.work / "run", ignore_errors=True)
    command = [VIT, "train", drawn_jpegs(bench), "--config", "case.yaml", "--out", "run", "--json", "--quiet", *flags]
    return bench.measure([*launcher, *command])


def device(bench: Bench) -> None:
    """On the GPU if there is one; otherwise a short rehearsal on the CPU."""
    name = bench.measure([VIT, "info", "--json", "--quiet"]).result["device"]
    gpu = name != "cpu"
    modes = ["bf16", "bf16+compile"] if bench.with_compile else ["bf16"]
    table(f"On {name}", "Batch", *(f"PyTorch {mode}" for mode in modes), "vit", "Ratio")
    for title, shape, batch, steps in [
        ("The tutorial's model, whole run from JPEGs, seconds", vit_shape(256, 16, 120, 8, 1), 32, 1800 if gpu else 20),
        ("ViT-Ti, whole run from JPEGs, seconds", TINY, 128 if gpu else 8, 400 if gpu else 3),
    ]:
        options = {"folder": drawn_jpegs(bench), "shape": shape, "batch": batch, "steps": steps, "device": name}
        theirs = [bench.peer("peer_training.py", "from_files", mode=mode, **options).seconds for mode in modes]
        ours = train(bench, shape, batch, steps).seconds
        row(title, batch, *(f"{seconds:.1f}" for seconds in theirs), f"{ours:.1f}", verdict(min(theirs) / ours, 2))
    batch = 128 if gpu else 2
    options = {"shape": BASE, "classes": 3, "batch": batch, "seconds": bench.seconds / 5, "device": name}
    rates = [bench.peer("peer_training.py", "steps", mode=m, **options).result["images_per_second"] for m in modes]
    rate = train(bench, BASE, batch, 200 if gpu else 3).result["images_per_second"]
    row("ViT-B step, images/s", batch, *(f"{r:.1f}" for r in rates), f"{rate:.1f}", verdict(rate / max(rates), 1))


def tiny_rate(bench: Bench, batch: int, ranks: int, threads: int) -> float:
    steps = math.ceil(bench.seconds * 25 * ranks * threads / batch)
    flags = ["--device", "cpu", "--threads", threads]
    return train(bench, TINY, batch, steps, *flags, launcher=[MPIRUN, "-n", ranks] if ranks > 1 else []).result[
        "images_per_second"
    ]


def threads(bench: Bench) -> None:
    table("ViT-Ti on the CPU, threads", "Images/s", "Share of perfect scaling")
    rates = {2**i: tiny_rate(bench, max(32, 4 * 2**i), 1, 2**i) for i in range(bench.threads.bit_length())}
    for count, rate in rates.items():
        row(count, f"{rate:.1f}", f"{rate / rates[1] / count:.0%}")


def ranks(bench: Bench) -> None:
    count = bench.threads
    pairs = [(tiny_rate(bench, 32, 1, count), tiny_rate(bench, 32, count, 1)) for _ in range(3)]
    one, several = (sum(rates) / len(pairs) for rates in zip(*pairs, strict=True))
    table(f"ViT-Ti at batch 32, images/s: one process of {count} threads", f"{count} processes of one", "Share")
    row(f"{one:.1f}", f"{several:.1f}", verdict(100 * several / one, 85, "%"))


@contextlib.contextmanager
def two_hosts(rate: str) -> Iterator[list[object]]:
    """Two network namespaces with a link of that rate between them. Gives a launcher of one process in each."""
    hosts = {f"vit-{os.getpid()}-{index}": f"10.77.0.{index}" for index in (1, 2)}
    first, second = hosts

    def ip(words: str) -> None:
        subprocess.run(["ip", *words.split()], check=True)

    with contextlib.ExitStack() as stack:
        for host in hosts:
            ip(f"netns add {host}")
            stack.callback(ip, f"netns delete {host}")
        ip(f"link add wire netns {first} type veth peer name wire netns {second}")
        for host, address in hosts.items():
            ip(f"-n {host} address add {address}/24 dev wire")
            ip(f"-n {host} link set wire up")
            ip(f"-n {host} link set lo up")
            ip(f"netns exec {host} tc qdisc add dev wire root tbf rate {rate} burst 1mb latency 50ms")
        time.sleep(2)  # A new link takes a moment to count as running.
        # MPI would otherwise see that the two share memory.
        over_tcp = ["env", "MPIR_CVAR_NOLOCAL=1", "UCX_TLS=tcp,self", "UCX_NET_DEVICES=wire"]
        enter = f'exec ip netns exec vit-{os.getpid()}-$((PMI_RANK + 1)) "$@"'
        yield [*over_tcp, MPIRUN, "-n", 2, "sh", "-c", enter, "sh"]


def network(bench: Bench) -> None:
    """Needs root. Each process has one thread and 16 images a step."""
    table("ViT-Ti over TCP, images/s", "One process", "Two", "Speed-up")
    flags = ["--device", "cpu", "--threads", 1]
    steps = math.ceil(bench.seconds)
    alone = train(bench, TINY, 16, steps, *flags).result["images_per_second"]
    for rate in ("10gbit", "1gbit"):
        with two_hosts(rate) as launcher:
            together = train(bench, TINY, 32, steps, *flags, launcher=launcher).result["images_per_second"]
        row(rate, f"{alone:.1f}", f"{together:.1f}", f"{together / alone:.2f}×")
