"""Many clients at once, good and bad, while the model is replaced. VIT_REQUESTS sets how many requests there are."""

import collections
import contextlib
import http.client
import itertools
import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from conftest import FAMILIES, Vit
from server import Server, close_to, serving, wait_until

REQUESTS = int(os.environ.get("VIT_REQUESTS", 5000))
CONNECTIONS = 200
SWAPS = 20
PHOTO = (FAMILIES / "photo.png").read_bytes()
PART = b'--cut\r\nContent-Disposition: form-data; name="-"\r\n\r\n' + PHOTO + b"\r\n"


def resident_mb(server: Server) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024


def misbehave(server: Server, turn: int) -> None:
    assert server.ask("/predict", PHOTO[: turn % 1000])[0] == 400
    assert server.ask("/predict", b"", Content_Length=str(1 << 40))[0] == 413
    with server.connect() as abandoned:
        abandoned.sendall(b"POST /predict HTTP/1.1\r\nContent-Length: 9999\r\n\r\nhalf")


def test_every_answer_comes_whole_from_one_model(vit: Vit) -> None:
    expected = []
    for index, family in enumerate(("hf_vit", "timm_vit")):
        vit("export", "--ckpt", FAMILIES / family, "--format", "compact", "--out", f"{index}.vit")
        expected.append(close_to(vit("predict", FAMILIES / "photo.png", "--ckpt", f"{index}.vit")[0] | {"path": "-"}))
    shutil.copy("0.vit", "model.vit")
    turns = itertools.count()
    memory: list[float] = []

    def client(server: Server) -> collections.Counter[int]:
        by_model: collections.Counter[int] = collections.Counter()
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=120)) as connection:
            while ((turn := next(turns)) < REQUESTS or len(memory) < SWAPS) and not stopping:
                if turn % 100 == 0:
                    misbehave(server, turn)
                form = {"Content-Type": "multipart/form-data; boundary=cut"}
                connection.request("POST", "/predict", 2 * PART + b"--cut--\r\n", form)
                answers = json.load(connection.getresponse())
                by_model[[[answer] * 2 for answer in expected].index(answers)] += 1
        return by_model

    def swap_models(server: Server) -> None:
        for swap in range(1, SWAPS + 1):
            shutil.copy(f"{swap % 2}.vit", "model.vit")  # In place, as `cp` does.
            wait_until(lambda: server.metric("vit_model_reloads_total", outcome="loaded") == len(memory) + 1)
            memory.append(resident_mb(server))

    stopping = False
    with serving("model.vit") as server, ThreadPoolExecutor(CONNECTIONS) as pool, contextlib.ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(server.connect()).sendall(b"POST /predict HTTP/1.1\r\nContent-Le")
        clients = [pool.submit(client, server) for _ in range(CONNECTIONS)]
        try:
            swap_models(server)
        finally:
            stopping = len(memory) < SWAPS
        by_model = sum((each.result() for each in clients), collections.Counter[int]())
        memory.append(resident_mb(server))
    print(f"Answers by model: {dict(by_model)}. Resident MB: {[round(each) for each in memory]}")
    assert by_model.total() >= REQUESTS and len(by_model) == 2
    assert max(memory) < 1.25 * max(memory[: SWAPS // 2])
