"""Sends a recording to whisper-tiny in each way that mlserver-huggingface's codecs encode one, over REST and gRPC.

speech.py URL GRPC_ADDRESS WAV
"""

import sys
import wave
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import requests
from mlserver.codecs import Base64Codec
from mlserver.grpc.converters import ModelInferRequestConverter, ModelInferResponseConverter
from mlserver.grpc.dataplane_pb2_grpc import GRPCInferenceServiceStub
from mlserver.types import InferenceRequest, InferenceResponse
from mlserver_huggingface.codecs import HuggingfaceRequestCodec

MODEL = "whisper-tiny"


def over_rest(url: str, request: InferenceRequest) -> Any:
    reply = requests.post(f"{url}/v2/models/{MODEL}/infer", data=request.model_dump_json(), timeout=300)
    assert reply.ok, reply.text
    return HuggingfaceRequestCodec.decode_response(InferenceResponse.model_validate_json(reply.text))["output"]


def over_grpc(address: str, request: InferenceRequest) -> Any:
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        reply = GRPCInferenceServiceStub(channel).ModelInfer(ModelInferRequestConverter.from_types(request, MODEL))
    return HuggingfaceRequestCodec.decode_response(ModelInferResponseConverter.to_types(reply))["output"]


def main(url: str, address: str, path: str) -> None:
    file = Path(path).read_bytes()
    with wave.open(path) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16).astype(np.float32) / 32768
    want = requests.post(f"{url}/?return_timestamps=true", data=file, timeout=300).json()
    assert want["chunks"]
    for send, place, use_bytes in (over_rest, url, False), (over_grpc, address, True):
        options: dict[str, Any] = {"return_timestamps": True, "task": "transcribe", "max_new_tokens": 99}
        if use_bytes:  # The codecs cannot put a lone boolean or number in a gRPC message.
            options = {"generate_kwargs": options}
        for inputs, count in ([samples, samples], 2), (samples, 1):
            request = HuggingfaceRequestCodec.encode_request({"inputs": inputs} | options, use_bytes=use_bytes)
            assert send(place, request) == [want] * count
        request = HuggingfaceRequestCodec.encode_request(options, use_bytes=use_bytes)
        request.inputs.append(Base64Codec.encode_input("inputs", [file], use_bytes=use_bytes))
        assert send(place, request) == [want]


main(*sys.argv[1:])
