"""What the server refuses, and how it starts, changes its model and ends."""

import contextlib
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest
from conftest import FAMILIES, Vit
from server import PROGRAM, serving, wait_until

PHOTO = (FAMILIES / "photo.png").read_bytes()
MODEL = FAMILIES / "hf_vit"


def head(length: int, more: str = "") -> bytes:
    return f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n{more}\r\n".encode()


def status_from(connection: socket.socket) -> int:
    received = b""
    while b"\r\n\r\n" not in received and (more := connection.recv(1 << 16)):
        received += more
    return int(received.split()[1])


def refusal_to_start(*flags: object) -> str:
    command = map(str, [PROGRAM, "serve", "--ckpt", MODEL, *flags])
    result = subprocess.run(list(command), capture_output=True, text=True, timeout=30, env={"VIT_API_KEY": ""})
    assert result.returncode != 0
    return result.stderr


def test_it_does_not_start_open_to_a_network_or_on_a_port_in_use() -> None:
    assert "VIT_API_KEY" in refusal_to_start("--host", "0.0.0.0")
    with serving(MODEL) as server:
        assert server.address.startswith("http://127.0.0.1:")
        assert "in use" in refusal_to_start("--port", server.port)


def test_other_sites_and_callers_without_the_key_are_refused() -> None:
    with serving(MODEL) as server:
        assert server.ask("/predict", PHOTO, Origin=server.address)[0] == 200
        assert server.ask("/info", Host="localhost:1")[0] == 200
        for name in ("site.example", "127.0.0.1.site.example", "localhost.site.example:80"):
            assert server.ask("/info", Host=name)[0] == 403
        for origin in ("http://site.example", "null", "http://127.0.0.1:1"):
            assert server.ask("/predict", PHOTO, Origin=origin)[0] == 403
    with serving(MODEL, key="secret") as server:
        assert [server.ask(path)[0] for path in ("/health", "/", "/info", "/metrics")] == [200, 200, 401, 401]
        for wrong in ("", "Bearer", "Bearer secre", "Bearer secrets", "Bearer Secret"):
            assert server.ask("/", PHOTO, Authorization=wrong)[0] == 401
        assert server.ask("/", PHOTO, Authorization="Bearer secret", Host="proxy.example")[0] == 200


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/predict", b"", 400, "empty"),
        ("/predict", PHOTO[:200], 400, "cannot read"),
        ("/predict", str(FAMILIES / "photo.png").encode(), 400, "cannot read"),
        ("/predict", b"P5 20000 20000 255 ", 400, "megapixels"),
        ("/predict?top_k=0", PHOTO, 400, "top_k"),
        ("/predict?topk=1", PHOTO, 400, "unknown parameter"),
        ("/predict", None, 405, "POST"),
        ("/other", PHOTO, 404, "/predict"),
        ("/", {"inputs": str(FAMILIES / "photo.png")}, 400, "opens no path"),
        ("/", {"inputs": 3}, 400, "JSON"),
        ("/", {"inputs": []}, 400, "no picture"),
        ("/", {"inputs": [""] * 1025}, 413, "1024 pictures"),
        ("/", b'{"inputs":' + b"[" * 100_000, 400, "too many parts"),
        ("/v2/models/m/infer", {"inputs": [{"datatype": "FP32"}]}, 400, "BYTES"),
        ("/v2/models/m/infer", {"inputs": [], "outputs": [{"name": "logits"}]}, 400, "probabilities"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_why(path: str, body: object, status: int, cause: str) -> None:
    with serving(MODEL) as server:
        actual, reply = server.ask(path, body)
        assert actual == status and cause in reply["error"]


def test_a_large_body_is_refused_however_it_is_sent() -> None:
    with serving(MODEL) as server:
        for more in ("", "Expect: 100-continue\r\n"):
            with server.connect() as connection:
                connection.sendall(head(1 << 40, more))
                assert status_from(connection) == 413
        assert server.ask("/predict", (bytes(1 << 20) for _ in range(129)))[0] == 413


def test_connections_are_bounded_and_slow_ones_are_dropped() -> None:
    with serving(MODEL) as server, contextlib.ExitStack() as stack:
        slow = [stack.enter_context(server.connect()) for _ in range(520)]
        for connection in slow:
            connection.sendall(head(1000))
        wait_until(lambda: server.ask("/health")[0] == 503)
        with pytest.raises(OSError):
            for _ in range(30):
                slow[0].sendall(b"x")
                time.sleep(1)
        wait_until(lambda: server.ask("/predict", PHOTO)[0] == 200)


def test_sigterm_finishes_what_is_in_flight() -> None:
    with serving(MODEL) as server, server.connect() as busy, server.connect() as idle:
        busy.sendall(head(len(PHOTO), "Expect: 100-continue\r\n"))
        assert status_from(busy) == 100
        server.process.terminate()
        with contextlib.suppress(ConnectionResetError):
            assert idle.recv(1) == b""
        busy.sendall(PHOTO)
        assert status_from(busy) == 200


def test_a_replaced_model_goes_into_service_unless_it_is_bad(vit: Vit) -> None:
    for family in ("hf_vit", "timm_vit"):
        vit("export", "--ckpt", FAMILIES / family, "--format", "compact", "--out", f"{family}.vit")
    shutil.copy("hf_vit.vit", "model.vit")
    with serving("model.vit") as server:
        first = server.ask("/predict", PHOTO)
        Path("model.vit").write_bytes(Path("timm_vit.vit").read_bytes()[:-100])
        wait_until(lambda: server.metric("vit_model_reloads_total", outcome="refused") == 1)
        assert server.ask("/predict", PHOTO) == first
        os.replace("timm_vit.vit", "model.vit")
        wait_until(lambda: server.metric("vit_model_reloads_total", outcome="loaded") == 1)
        (expected,) = vit("predict", FAMILIES / "photo.png", "--ckpt", FAMILIES / "timm_vit")
        assert server.ask("/predict", PHOTO)[1]["confidence"] == pytest.approx(expected["confidence"], abs=1e-5)
