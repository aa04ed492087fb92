"""Compares ortserve with KServe's Hugging Face server, through KServe's own clients.

.ci/python kserve conformance/kserve_runtime/run.py           against the stored answers
.ci/python kserve conformance/kserve_runtime/run.py --live    beside the server, on real models too
.ci/python kserve conformance/kserve_runtime/run.py --write   stores the server's answers
"""

import argparse
import ast
import asyncio
import json
import math
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from cases import REAL, STORED, Case
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig
from launch import build, fetch, free_ports, pinned_python, running

# Its makers publish the Hugging Face server only in the Go module.
MODULE = "github.com/kserve/kserve@v0.20.0"
HERE = Path(__file__).parent
ANSWERS = HERE / "answers.json"
# Probabilities have four decimals, and two that agree may round apart.
TOLERANCE = 1.5e-4

os.environ.update(no_proxy="127.0.0.1", HF_HUB_DISABLE_TELEMETRY="1")


def tensors_of(reply: Any) -> list[dict[str, Any]]:
    def element(value: Any) -> Any:
        return value.decode() if isinstance(value, bytes) else value

    return [
        {
            "name": output.name,
            "datatype": output.datatype,
            "shape": list(output.shape),
            "data": [element(value) for value in output.as_numpy().flatten().tolist()],
        }
        for output in reply.outputs
    ]


async def ask(case: Case, http_port: int, grpc_port: int | None = None) -> dict[str, Any]:
    url = f"http://127.0.0.1:{http_port}"
    async with (
        InferenceRESTClient(RESTConfig(protocol="v1")) as v1,
        InferenceRESTClient(RESTConfig(protocol="v2")) as v2,
    ):
        answers = {
            "live": await v1.is_server_live(url),
            "ready": await v1.is_model_ready(url, "model"),
            "models": json.loads(fetch(url + "/v1/models"))["models"],
        }
        for i, texts in enumerate(case.requests):
            request = InferRequest("model", [InferInput("input-0", [len(texts)], "BYTES", texts)])
            answers[f"v1 {i}"] = await v1.infer(url, {"instances": texts}, "model")
            answers[f"v2 {i}"] = tensors_of(await v2.infer(url, request, "model"))
            if grpc_port:
                async with InferenceGRPCClient(f"127.0.0.1:{grpc_port}") as rpc:
                    answers[f"grpc {i}"] = tensors_of(await rpc.infer(request))
    return answers


def ask_kserve(cases: list[Case]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as outside:
        module = json.loads(subprocess.check_output(["go", "mod", "download", "-json", MODULE], cwd=outside))
    sources = [f"{module['Dir']}/python/{name}" for name in ("huggingfaceserver", "kserve", "storage")]
    # This environment has what kserve needs, and the reference one has torch and transformers.
    path = os.pathsep.join([*sources, sysconfig.get_path("purelib")])
    numbers = free_ports(2 * len(cases))
    ports = list(zip(numbers[::2], numbers[1::2], strict=True))
    arguments = json.dumps([case.arguments(*pair) for case, pair in zip(cases, ports, strict=True)])
    with running(
        [pinned_python("reference"), HERE / "peer.py", arguments],
        lambda: [fetch(f"http://127.0.0.1:{port}/v1/models/model") for port, _ in ports],
        env=os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"},
    ):
        return {case.name: asyncio.run(ask(case, port)) for case, (port, _) in zip(cases, ports, strict=True)}


def ask_ortserve(binary: Path, case: Case) -> dict[str, Any]:
    ports = free_ports(2)
    command = [str(binary), "serve", "--device=cpu", "--metrics-port=0", *case.arguments(*ports)]
    with running(command, partial(fetch, f"http://127.0.0.1:{ports[0]}/v2/health/ready")):
        return asyncio.run(ask(case, *ports))


def differences(want: Any, got: Any, path: str) -> Iterator[str]:
    if isinstance(want, dict) and isinstance(got, dict) and want.keys() == got.keys():
        for key in want:
            yield from differences(want[key], got[key], f"{path}.{key}")
    elif isinstance(want, list) and isinstance(got, list) and len(want) == len(got):
        for i, pair in enumerate(zip(want, got, strict=True)):
            yield from differences(*pair, f"{path}[{i}]")
    elif isinstance(want, str) and isinstance(got, str) and re.match(r"\{\d+: |\d\.\d{4}$", want):
        # Scores travel as Python's text for a number or a dict.
        yield from differences(ast.literal_eval(want), ast.literal_eval(got), path)
    elif isinstance(want, float) and isinstance(got, float | int):
        if not math.isclose(want, got, abs_tol=TOLERANCE):
            yield f"{path}: KServe gives {want}, and ortserve {got}"
    elif type(want) is not type(got) or want != got:
        yield f"{path}: KServe gives {want!r:.300}, and ortserve {got!r:.300}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--live", action="store_true")
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--binary", type=Path, help="ortserve, if it is built already")
    options = parser.parse_args()
    if options.write:
        lines = [f"{json.dumps(name)}: {json.dumps(answers)}" for name, answers in ask_kserve(STORED).items()]
        ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        return
    cases = STORED + REAL if options.live else STORED
    want = ask_kserve(cases) if options.live else json.loads(ANSWERS.read_text())
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        binary = options.binary or build(Path(scratch) / "ortserve")
        for case in cases:
            # KServe's server fails a text sent over gRPC, so its REST replies stand in for those.
            answers = want[case.name]
            answers |= {key.replace("v2", "grpc"): value for key, value in answers.items() if key.startswith("v2")}
            found = list(differences(answers, ask_ortserve(binary, case), ""))
            print("differs" if found else "same   ", case.name, *found[:5], sep="\n  " if found else " ")
            failed = failed or bool(found)
    sys.exit(failed)


if __name__ == "__main__":
    main()
