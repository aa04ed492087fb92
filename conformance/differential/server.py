"""The binary under test, which loads and unloads each case's folder by the repository API."""

import json
import urllib.error
import urllib.request
from contextlib import ExitStack, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from case import Case, Outputs
from launch import fetch, free_ports, running

CALL_SECONDS = 120


class RefusedError(Exception):
    """A 400, to the load or to the request."""


class FaultError(Exception):
    """Any other error, no reply, or a crash."""


class Server:
    def __init__(self, binary: Path, scratch: Path) -> None:
        self.binary = binary
        self.repository = scratch / "models"
        self.repository.mkdir()
        self.cache = scratch / "cache"
        self.log = scratch / "server.log"
        self.held = ExitStack()
        self.start()

    def start(self) -> None:
        [port] = free_ports(1)
        self.url = f"http://127.0.0.1:{port}/v2"
        flags = [f"--http-port={port}", "--grpc-port=0", "--metrics-port=0", "--threads=1", "--device=cpu"]
        flags += ["--skip-startup-load", f"--cache-dir={self.cache}", "--max-cache-bytes=64MiB"]
        # The reference environment holds the library, so nothing is fetched.
        flags += [f"--ort-lib={metadata.distribution('onnxruntime').locate_file('onnxruntime')}"]
        command = [str(self.binary), "serve", str(self.repository), *flags]
        self.held.enter_context(running(command, lambda: fetch(f"{self.url}/health/ready"), self.log))

    def stop(self) -> None:
        self.held.close()

    def ask(self, name: str, case: Case) -> Outputs:
        inputs = [
            {"name": input_name, "datatype": "BYTES", "shape": [len(texts)], "data": texts}
            for input_name, texts in case.inputs.items()
        ]
        try:
            self.post(f"repository/models/{name}/load", {})
            reply = self.post(f"models/{name}/infer", {"inputs": inputs, "parameters": case.parameters})
        finally:
            # A server that has just crashed no longer knows the model.
            with suppress(RefusedError, FaultError):
                self.post(f"repository/models/{name}/unload", {})
        return {output["name"]: output["data"] for output in reply["outputs"]}

    def post(self, path: str, body: dict[str, Any]) -> Any:
        request = urllib.request.Request(
            f"{self.url}/{path}", json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        try:
            with urllib.request.urlopen(request, timeout=CALL_SECONDS) as reply:
                return json.loads(reply.read() or "null")
        except urllib.error.HTTPError as error:
            message = json.load(error)["error"]
            if error.code == 400:
                raise RefusedError(message) from None
            raise FaultError(f"status {error.code}: {message}") from None
        except OSError as error:
            self.stop()
            last_words = self.log.read_text()[-2000:]
            self.start()
            raise FaultError(f"no reply ({error}); the log ends:\n{last_words}") from None
