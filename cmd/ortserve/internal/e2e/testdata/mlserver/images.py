"""Sends images, as mlserver-huggingface's own codecs write them, to it and to ortserve, and compares their answers.

images.py PICTURES REPOSITORY ORTSERVE_URL ORTSERVE_GRPC_ADDRESS

ortserve also serves "exported", which is Optimum's export of MLServer's "resnet".
"""

import base64
import json
import sys
import urllib.request
from pathlib import Path
from typing import Any

import grpc
from compare import DIRECT, PATIENCE_SECONDS, Server, differences, mlserver
from mlserver.codecs import StringCodec
from mlserver.grpc.converters import ModelInferRequestConverter, ModelInferResponseConverter
from mlserver.grpc.dataplane_pb2_grpc import GRPCInferenceServiceStub
from mlserver.types import InferenceRequest, InferenceResponse
from mlserver_huggingface.codecs import HuggingfaceRequestCodec
from PIL import Image

PICTURES = Path(sys.argv[1])
LABELS = ["a red ball", "a white square"]
# How far a number may be from MLServer's, for lossless files and for JPEG.
EXACT, LOSSY = 1e-3, 2e-2


def opened(*names: str) -> list[Image.Image]:
    return [Image.open(PICTURES / name) for name in names]


def encoded(name: str) -> str:
    return base64.b64encode((PICTURES / name).read_bytes()).decode()


def cases() -> list[tuple[str, dict[str, Any], float]]:
    """Each has a model, the pipeline's arguments and a tolerance."""
    one, several = (
        opened("plain.png"),
        opened("clear.png", "grey.png", "plain.bmp", "plain.gif", "cmyk.tiff", "plain.webp"),
    )
    labelling: list[tuple[dict[str, Any], float]] = [
        *(({name: images}, EXACT) for name in ("images", "array_inputs") for images in (one, several)),
        ({"args": one}, EXACT),
        ({"images": opened("plain.jpg", "cmyk.jpg", "grey.jpg"), "top_k": 1}, LOSSY),
        ({"images": one, "top_k": 2}, EXACT),
        ({"images": [encoded("plain.png"), encoded("turned.png")]}, EXACT),
        ({"args": [f"data:image/png;base64,{encoded('plain.png')}"]}, EXACT),
    ]
    return [
        *((model, *case) for model in ("resnet", "exported") for case in labelling),
        ("dinov2", {"args": one}, EXACT),
        ("dinov2", {"args": one, "pool": True}, EXACT),
        ("dinov2", {"array_inputs": several[:2], "pool": True}, EXACT),
        ("clip", {"images": several[:2], "candidate_labels": LABELS}, EXACT),
        ("clip", {"args": one, "candidate_labels": LABELS, "hypothesis_template": "a drawing of {}"}, EXACT),
    ]


def call(server: Server, transport: str, model: str, arguments: dict[str, Any]) -> Any:
    request: InferenceRequest = HuggingfaceRequestCodec.encode_request(arguments, use_bytes=transport == "gRPC")
    if transport == "REST":
        url, body = f"{server.url}/v2/models/{model}/infer", request.model_dump_json().encode()
        sent = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        with DIRECT.open(sent, timeout=PATIENCE_SECONDS) as text:
            reply = InferenceResponse.model_validate_json(text.read())
    else:
        for tensor in request.inputs:
            # The codec of raw values writes what MLServer's own converter cannot send.
            tensor.datatype = {bool: "BOOL", int: "INT64"}.get(type(tensor.data[0]), tensor.datatype)
            if isinstance(tensor.data[0], str):
                tensor.data = StringCodec.encode_input(tensor.name, list(tensor.data)).data
        options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
        with grpc.insecure_channel(server.grpc_address, options) as channel:
            message = ModelInferRequestConverter.from_types(request, model)
            reply = ModelInferResponseConverter.to_types(GRPCInferenceServiceStub(channel).ModelInfer(message))
    header = reply.outputs[0].model_dump(exclude={"data"}, exclude_none=True)
    return {"data": HuggingfaceRequestCodec.decode_response(reply)["output"]} | header


def compare(theirs: Server, ours: Server) -> int:
    failures = 0
    for model, arguments, tolerance in cases():
        expected = call(theirs, "REST", "resnet" if model == "exported" else model, arguments)
        for transport in ("REST", "gRPC"):
            if problem := next(differences(expected, call(ours, transport, model, arguments), tolerance), None):
                failures += 1
                print(f"{model} over {transport}, {json.dumps(arguments, default=str):.250}\n    {problem}", flush=True)
    print(f"{failures} of {2 * len(cases())} answers differ from MLServer's")
    return failures


if __name__ == "__main__":
    with mlserver(Path(sys.argv[2])) as peer:
        sys.exit(compare(peer, Server(*sys.argv[3:])) > 0)
