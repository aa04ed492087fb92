"""Encodes requests and decodes replies with MLServer's own codecs, over REST and gRPC.

TestMLServerCodecs runs it with the arguments NAME URL ADDRESS for each model.
"""

import json
import sys
import urllib.request
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import grpc
import numpy as np
import pandas as pd
from mlserver.codecs import Base64Codec, DatetimeCodec, NumpyCodec, NumpyRequestCodec, PandasCodec, StringCodec
from mlserver.codecs.string import StringRequestCodec
from mlserver.grpc.converters import ModelInferRequestConverter, ModelInferResponseConverter
from mlserver.grpc.dataplane_pb2_grpc import GRPCInferenceServiceStub
from mlserver.types import InferenceRequest, InferenceResponse, Parameters, RequestOutput

SERVERS = {name: (url, address) for name, url, address in zip(*[iter(sys.argv[1:])] * 3, strict=True)}
ANSWERS = json.loads((Path(__file__).parent / "answers.json").read_text())

Infer = Callable[[str, InferenceRequest], InferenceResponse]


def over_rest(model: str, request: InferenceRequest) -> InferenceResponse:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{SERVERS[model][0]}/v2/models/{model}/infer", request.model_dump_json().encode()) as reply:
        return InferenceResponse.model_validate_json(reply.read())


def over_grpc(model: str, request: InferenceRequest) -> InferenceResponse:
    with grpc.insecure_channel(SERVERS[model][1], [("grpc.enable_http_proxy", 0)]) as channel:
        message = ModelInferRequestConverter.from_types(request, model_name=model, model_version=None)
        return ModelInferResponseConverter.to_types(GRPCInferenceServiceStub(channel).ModelInfer(message))


def check_arrays_and_tables(infer: Infer, use_bytes: bool) -> None:
    flowers = np.array(ANSWERS["iris"]["inputs"]).reshape(-1, 4)
    probabilities = np.reshape(ANSWERS["iris"]["probabilities"], (-1, 3))
    table = pd.DataFrame(flowers, columns=["sepal length", "sepal width", "petal length", "petal width"])
    for request in (NumpyRequestCodec.encode_request(flowers), PandasCodec.encode_request(table)):
        labels = NumpyCodec.decode_output(infer("iris", request).outputs[0])
        assert labels.tolist() == ANSWERS["iris"]["labels"]
        request.outputs = [RequestOutput(name="output_probability")]
        np.testing.assert_allclose(NumpyRequestCodec.decode_response(infer("iris", request)), probabilities, atol=1e-6)

    people = pd.DataFrame({"city": ["Oslo", "São Paulo"], "age": [30.5, 40.0], "visits": [1, 2]})
    people = people.astype({"city": object})  # MLServer cannot encode the string type of pandas 3.
    reply = infer("columns", PandasCodec.encode_request(people, use_bytes=use_bytes))
    assert PandasCodec.decode_response(reply)["score"].tolist() == [31.5, 42.0]
    assert StringCodec.decode_output(reply.outputs[1]) == ["Oslo", "São Paulo"]


def check_texts(infer: Infer, use_bytes: bool) -> None:
    request = StringRequestCodec.encode_request(ANSWERS["tickets"]["inputs"], use_bytes=use_bytes)
    request.outputs = [RequestOutput(name="output_label")]
    assert StringRequestCodec.decode_response(infer("tickets", request)) == ANSWERS["tickets"]["labels"]

    times = [datetime(2024, 2, 29, 12, 30), datetime(1999, 12, 31, 23, 59, 59, 250, tzinfo=UTC)]
    for codec, values in ((Base64Codec, [b"\x00\xff\xfe", b""]), (DatetimeCodec, times), (StringCodec, ["日本", ""])):
        wanted = RequestOutput(name="OUTPUT0", parameters=Parameters(content_type=codec.ContentType))
        request = InferenceRequest(inputs=[codec.encode_input("INPUT0", values, use_bytes=use_bytes)], outputs=[wanted])
        output = infer("echo-bytes", request).outputs[0]
        assert output.parameters.content_type == codec.ContentType
        assert codec.decode_output(output) == values

    request = NumpyRequestCodec.encode_request(np.array([[b"ab", b"c"], [b"", b"def"]]))
    assert StringRequestCodec.decode_response(infer("echo-bytes", request)) == ["ab", "c", "", "def"]


for transport in (over_rest, over_grpc):
    check_arrays_and_tables(transport, use_bytes=transport is over_grpc)
    check_texts(transport, use_bytes=transport is over_grpc)
