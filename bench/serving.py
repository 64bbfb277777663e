"""A deployed model of the default recipe: its small forms, the server under wrk, and the wheel."""

import contextlib
import http.client
import json
import os
import re
import signal
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import photo_sets
from harness import BENCH, VIT, Bench, require, row, table, verdict
from recipe import milliseconds_from_files, some_photos

RUNNER = VIT.with_name("vit-run")
CONNECTIONS = 32
FORM = "multipart/form-data; boundary=cut-here"
# For wrk: sends the bodies in turn.
SENDER = f"""
local requests, turn = {{}}, 0
function init(paths)
  for i, path in ipairs(paths) do
    requests[i] = wrk.format("POST", nil, {{["Content-Type"] = "{FORM}"}}, io.open(path, "rb"):read("*a"))
  end
end
function request() turn = turn % #requests + 1; return requests[turn] end
"""


def deployed(bench: Bench, name: str) -> str:
    """Leaves the set's model as int8.vit, int8.onnx, model.onnx and model/, and returns its run."""
    run = f"default-{name}-0"
    if not (bench.work / run).exists():  # Section `default` makes it too.
        photo_sets.train(bench, name, run)
    for kind, precision, out in [
        ("compact", "int8", "int8.vit"),
        ("onnx", "int8", "int8.onnx"),
        ("onnx", "fp32", "model.onnx"),
        ("safetensors", "fp32", "model"),
    ]:
        bench.vit("export", "--ckpt", run, "--format", kind, "--precision", precision, "--out", out)
    return run


def width_and_height(bench: Bench, run: str) -> list[int]:
    size = bench.vit("info", "--ckpt", run).result["model"]["image_size"]
    return [size, size] if isinstance(size, int) else size[::-1]


def small(bench: Bench) -> None:
    table("int8", "Compact, MB", "Same class as fp32", "ONNX, MB", "Same class", "One photo: s, peak MB")
    for name in photo_sets.wanted(bench, ("clothing", "tiles", "leaves", "thumbnails", "grocery")):
        run = deployed(bench, name)
        paths = [path for path, _ in photo_sets.listed(bench.work / run, "eval")]
        exact = bench.vit("predict", *paths, "--ckpt", run, "--precision", "fp32").lines
        script = BENCH.parent / "examples/predict_onnx.py"
        cells = []
        for file, answers in {
            "int8.vit": bench.vit("predict", *paths, "--ckpt", "int8.vit").lines,
            "int8.onnx": bench.measure([sys.executable, script, "int8.onnx", *paths]).lines,
        }.items():
            same = statistics.mean(one["label"] == other["label"] for one, other in zip(exact, answers, strict=True))
            cells += [f"{(bench.work / file).stat().st_size / 1e6:.1f}", verdict(100 * same, 98, "%")]
        starts = [bench.measure([RUNNER, "predict", paths[0], "--ckpt", "int8.vit"]) for _ in range(9)]
        seconds = statistics.median(start.seconds for start in starts)
        row(name, *cells, f"{seconds:.3f}, {starts[0].peak_mb:.0f}")


def form_of(path: str) -> bytes:
    start = b'--cut-here\r\nContent-Disposition: form-data; name="file"; filename="photo"\r\n\r\n'
    return start + Path(path).read_bytes() + b"\r\n--cut-here--\r\n"


def post(connection: http.client.HTTPConnection, body: bytes) -> bytes:
    connection.request("POST", "/predict", body, {"Content-Type": FORM})
    return connection.getresponse().read()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def running(bench: Bench, command: list[object], port: int, photo: str, confidence: float) -> Iterator[None]:
    """Once the server gives `photo` about that confidence."""
    environment = {**os.environ, "OMP_NUM_THREADS": str(bench.threads), "CI": "true"}
    words = list(map(str, command))
    with subprocess.Popen(
        words, cwd=bench.work, env=environment, stdout=subprocess.DEVNULL, start_new_session=True
    ) as process:
        try:
            found: list[bytes] = []
            deadline = time.monotonic() + 60
            while not found:
                require(process.poll() is None and time.monotonic() < deadline, f"{command} did not start")
                time.sleep(0.5)
                with contextlib.suppress(ConnectionError):
                    reply = post(http.client.HTTPConnection("127.0.0.1", port), form_of(photo))
                    found = re.findall(rb'"confidence": ?([^,}]+)', reply)
            require(abs(float(found[0]) - confidence) < 0.1, f"{command} gives {found[0]!r}, not {confidence}")
            yield
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def rate_under_wrk(bench: Bench, port: int, paths: list[str]) -> float:
    (bench.work / "sender.lua").write_text(SENDER)
    bodies = [bench.work / f"body-{index}" for index in range(len(paths))]
    for body, path in zip(bodies, paths, strict=True):
        body.write_bytes(form_of(path))
    load = ["wrk", "-t1", f"-c{CONNECTIONS}", "--timeout", "60", "-s", str(bench.work / "sender.lua")]
    for seconds in (3, round(bench.seconds)):  # The first turn warms up.
        time.sleep(2)  # The queue empties.
        report = subprocess.check_output(
            [*load, f"-d{seconds}", f"http://127.0.0.1:{port}/predict", *bodies], text=True
        )
    require("Non-2xx" not in report and "Socket errors" not in report, report)
    return float(re.findall(r"Requests/sec:\s*(\S+)", report)[0])


def added_milliseconds(bench: Bench, port: int, model: str, photo: str) -> float:
    """Of a lone request, over a path that is piped to `vit-run predict -`. They take turns."""
    connection, body = http.client.HTTPConnection("127.0.0.1", port), form_of(photo)
    command = [str(RUNNER), "predict", "-", "--ckpt", model, "--quiet", "--threads", str(bench.threads)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=bench.work) as piped:
        assert piped.stdin and piped.stdout
        gaps = []
        for _ in range(60):
            start = time.perf_counter()
            print(photo, file=piped.stdin, flush=True)
            piped.stdout.readline()
            between = time.perf_counter()
            post(connection, body)
            gaps.append(time.perf_counter() - 2 * between + start)
    return 1000 * statistics.median(gaps)


def serve(bench: Bench) -> None:
    for name in photo_sets.wanted(bench, ("leaves", "clothing")):
        run = deployed(bench, name)
        paths = some_photos(bench, run)
        check = paths[0], bench.vit("predict", paths[0], "--ckpt", run).result["confidence"]
        peers = {"timm": 0.0, "openvino": 0.0}
        for engine in peers:
            for workers, batch in ((1, 8), (bench.threads, 1), (bench.threads, 4)):
                port = free_port()
                options = {"engine": engine, "size": width_and_height(bench, run), "workers": workers, "batch": batch}
                peer = [sys.executable, BENCH / "peer_serving.py", "lit_server", json.dumps(options | {"port": port})]
                with running(bench, peer, port, *check):
                    peers[engine] = max(peers[engine], rate_under_wrk(bench, port, paths))
        titles = [f"Against LitServe with {engine} ({rate:.1f})" for engine, rate in peers.items()]
        table(name, "Requests/s", "Of predict's rate", *titles, "A lone request adds, ms")
        for model in (run, "int8.vit"):
            port = free_port()
            with running(bench, [RUNNER, "serve", "--ckpt", model, "--port", port], port, *check):
                rate, added = rate_under_wrk(bench, port, paths), added_milliseconds(bench, port, model, paths[0])
            share = verdict(rate * milliseconds_from_files(bench, run, model) / 10, 90, "%")
            ratios = verdict(rate / peers["timm"], 2), verdict(rate / peers["openvino"], 1.3)
            row(model, f"{rate:.1f}", share, *ratios, f"{added:.2f}")


def wheel(bench: Bench) -> None:
    subprocess.run(
        [BENCH.parent / "scripts/package", "wheel"],
        check=True,
        stdout=subprocess.DEVNULL,
        env=os.environ | {"VIT_DIST": str(bench.work / "dist"), "PYTHON": sys.executable},
    )
    install = ["install", "-q", "--upgrade", "--no-index", "--target", str(bench.work / "site")]
    subprocess.run([sys.executable, "-m", "pip", *install, *(bench.work / "dist").glob("*.whl")], check=True)
    table("Pictures/s from files", "Model", "ONNX Runtime with Pillow", "The wheel", "Ratio")
    for name in photo_sets.wanted(bench, ("leaves", "clothing")):
        run = deployed(bench, name)
        paths, size = some_photos(bench, run)[:100], width_and_height(bench, run)
        for ours, theirs in ((run, "model.onnx"), ("int8.vit", "int8.onnx")):
            slow = bench.peer("peer_serving.py", "onnx_runtime", model=theirs, size=size, paths=paths).result["rate"]
            fast = bench.peer("peer_serving.py", "wheel", site="site", model=ours, paths=paths).result["rate"]
            row(name, ours, f"{slow:.1f}", f"{fast:.1f}", verdict(fast / slow, 2))
