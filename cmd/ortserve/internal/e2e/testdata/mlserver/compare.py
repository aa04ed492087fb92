"""Starts MLServer on a repository that ortserve is serving, and compares their answers to the same requests.

compare.py REPOSITORY ORTSERVE_URL ORTSERVE_GRPC_ADDRESS
"""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from cases import CASES, Input
from mlserver.grpc.converters import ModelInferRequestConverter, ModelInferResponseConverter
from mlserver.grpc.dataplane_pb2_grpc import GRPCInferenceServiceStub
from mlserver.types import InferenceRequest, InferenceResponse

TOLERANCE = 1e-4
PATIENCE_SECONDS = 1200
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Server:
    url: str
    grpc_address: str

    def over_rest(self, model: str, inputs: list[Input]) -> InferenceResponse:
        body = json.dumps({"inputs": inputs}).encode()
        request = urllib.request.Request(
            f"{self.url}/v2/models/{model}/infer", body, {"Content-Type": "application/json"}
        )
        with DIRECT.open(request, timeout=PATIENCE_SECONDS) as reply:
            return InferenceResponse.model_validate_json(reply.read())

    def over_grpc(self, model: str, inputs: list[Input]) -> InferenceResponse:
        encoded = [i | {"data": [x.encode() if isinstance(x, str) else x for x in i["data"]]} for i in inputs]
        request = ModelInferRequestConverter.from_types(InferenceRequest(inputs=encoded), model)
        with grpc.insecure_channel(self.grpc_address, [("grpc.enable_http_proxy", 0)]) as channel:
            return ModelInferResponseConverter.to_types(GRPCInferenceServiceStub(channel).ModelInfer(request))

    def output(self, transport: str, model: str, inputs: list[Input]) -> dict[str, Any]:
        try:
            tensor = (self.over_rest if transport == "REST" else self.over_grpc)(model, inputs).outputs[0]
        except urllib.error.HTTPError as error:
            return {"error": error.read().decode()}
        except grpc.RpcError as error:
            return {"error": error.details()}
        header: dict[str, Any] = tensor.model_dump(exclude={"data"}, exclude_none=True)
        return {"data": [json.loads(element) for element in tensor.data]} | header

    def has_loaded(self, model: str) -> bool:
        try:
            DIRECT.open(f"{self.url}/v2/models/{model}/ready", timeout=5).close()
        except OSError:
            return False
        return True


@contextmanager
def mlserver(repository: Path) -> Iterator[Server]:
    with ExitStack() as held:
        ports = [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(3)]
    env = {f"MLSERVER_{name}_PORT": str(port) for name, port in zip(("HTTP", "GRPC", "METRICS"), ports, strict=True)}
    env |= {"MLSERVER_HOST": "127.0.0.1", "MLSERVER_PARALLEL_WORKERS": "0", "ORT_DISABLE_TELEMETRY": "1"}
    server, log = Server(f"http://127.0.0.1:{ports[0]}", f"127.0.0.1:{ports[1]}"), repository.parent / "mlserver.log"
    command = [str(Path(sys.executable).with_name("mlserver")), "start", str(repository)]
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=repository.parent, env=os.environ | env, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not all(server.has_loaded(folder.name) for folder in repository.iterdir()):
            if process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"MLServer did not load the models:\n{log.read_text()[-6000:]}")
            time.sleep(1)
        yield server
    finally:
        process.kill()
        process.wait()


def differences(theirs: Any, ours: Any, tolerance: float = TOLERANCE, place: str = "output") -> Iterator[str]:
    if isinstance(theirs, dict) and isinstance(ours, dict) and theirs.keys() == ours.keys():
        for key in theirs:
            yield from differences(theirs[key], ours[key], tolerance, f"{place}.{key}")
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for index, pair in enumerate(zip(theirs, ours, strict=True)):
            yield from differences(pair[0], pair[1], tolerance, f"{place}[{index}]")
    elif not (abs(theirs - ours) <= tolerance if type(theirs) is type(ours) is float else theirs == ours):
        yield f"{place}: MLServer has {theirs!r:.300}, ortserve {ours!r:.300}"


def compare(theirs: Server, ours: Server) -> int:
    failures = calls = 0
    for model, requests in CASES.items():
        for inputs in requests:
            expected = theirs.output("REST", model, inputs)
            answers = {f"ortserve over {t}": ours.output(t, model, inputs) for t in ("REST", "gRPC")}
            # Over gRPC, MLServer hands a raw string to the pipeline as bytes.
            if not any(i["datatype"] == "BYTES" and i.get("parameters") == {"content_type": "raw"} for i in inputs):
                answers["MLServer over gRPC"] = theirs.output("gRPC", model, inputs)
            for who, answer in answers.items():
                calls += 1
                if problem := next(differences(expected, answer), None):
                    failures += 1
                    shown = [(i["name"], i.get("parameters", {}).get("content_type"), i["data"]) for i in inputs]
                    print(f"{model}, {who}, {shown!r:.250}\n    {problem}", flush=True)
    requests_sent = sum(map(len, CASES.values()))
    print(f"{requests_sent} requests to {len(CASES)} models: {failures} of {calls} answers differ from MLServer's REST")
    return failures


if __name__ == "__main__":
    with mlserver(Path(sys.argv[1])) as peer:
        sys.exit(compare(peer, Server(*sys.argv[2:])) > 0)
