"""`hf://` addresses, through huggingface_hub, against a small Hub on localhost."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.onnx_files import WEIGHTS, adder, external_adder

CLIENT = """
import huggingface_hub.constants, json, sys, numpy, shapestep
from shapestep import formats
results, reports = {}, []
formats.read("hf://acme/one/model.onnx", progress=lambda *report: reports.append(report))
for address in sys.argv[1:]:
    try:
        results[address] = float(shapestep.load(address).run([numpy.ones(1, "f")]).outputs["y"].sum())
    except shapestep.LoadError as error:
        results[address] = str(error)
huggingface_hub.constants.HF_HUB_OFFLINE = True
results["offline"] = shapestep.load("hf://acme/two/onnx/m.onnx").run([numpy.ones(1, "f")]).outputs["y"].size
print(json.dumps({**results, "progress": reports[-1]}))
"""
SUM = float((WEIGHTS + 1).sum())
EXPECTED = {
    "hf://acme/one": SUM,
    "hf://acme/two/onnx/m.onnx": SUM,
    "hf://acme/two@v1/plain/": SUM,
    "hf://acme/two": "holds 2 models. Load one of them:\n  hf://acme/two/onnx/m.onnx\n  hf://acme/two/plain/m.onnx",
    "hf://acme/two/onnx/typo.onnx": "The repository has:\n  hf://acme/two/onnx/m.onnx",
    "hf://acme/weights": "shapestep.from_torch",
    "hf://acme/absent/m.onnx": "no repository 'acme/absent'",
    "hf://acme": "hf://owner/repo/path",
    "hf://acme/two/../one/model.onnx": "hf://owner/repo/path",
}


def hub_with(repositories):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            parts = self.path.partition("?")[0].removeprefix("/api/models").split("/")[1:]
            files, name = repositories.get("/".join(parts[:2])), "/".join(parts[4:])
            if files is None:
                return self.send(404, error="RepoNotFound")
            if parts[2] == "tree":
                listing = [
                    {"type": "file", "path": path, "size": len(files[path]), "oid": "0"} for path in files
                ]
                return self.send(200, json.dumps(listing).encode())
            return self.send(200, files[name]) if name in files else self.send(404, error="EntryNotFound")

        def do_HEAD(self):
            self.do_GET()

        def send(self, status, body=b"", error=""):
            self.send_response(status)
            tags = {"X-Repo-Commit": "a" * 40, "ETag": hashlib.sha1(body).hexdigest(), "X-Error-Code": error}
            for header in {**tags, "Content-Length": str(len(body))}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        def log_message(self, *args):
            pass

    return ThreadingHTTPServer(("127.0.0.1", 0), Hub)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """The library reads its settings on import, so the client is a process of its own."""
    folder, plain = tmp_path_factory.mktemp("hub"), adder().SerializeToString()
    external_adder(folder)
    split = {f"onnx/{name}": (folder / name).read_bytes() for name in ("m.onnx", "m.onnx.data")}
    repositories = {
        "acme/one": {"README.md": b"", "model.onnx": plain},
        "acme/two": split | {"plain/m.onnx": plain},
        "acme/weights": {"model.safetensors": b""},
    }
    with hub_with(repositories) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        own = {k: v for k, v in os.environ.items() if not k.startswith("HF_") and "proxy" not in k.lower()}
        own |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(folder / "home")}
        own |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}
        done = subprocess.run(
            [sys.executable, "-c", CLIENT, *EXPECTED], env=own, capture_output=True, text=True, timeout=120
        )
        server.shutdown()
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(("address", "expected"), EXPECTED.items())
def test_an_address_loads_or_says_what_there_is(results, address, expected):
    assert results[address] == expected if expected is SUM else expected in results[address]


def test_a_cached_model_loads_offline(results):
    assert results["offline"] == WEIGHTS.size


def test_a_download_reports_its_progress(results):
    size = adder().ByteSize()
    assert results["progress"] == ["Downloading model.onnx", size, size]
