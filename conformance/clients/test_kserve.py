"""kserve's REST and gRPC clients, with their default settings."""

import asyncio
from functools import partial

import grpc
import httpx
import numpy as np
import pytest
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig
from kserve.protocol.grpc import grpc_predict_v2_pb2 as pb
from kserve.protocol.grpc.grpc_predict_v2_pb2_grpc import GRPCInferenceServiceStub
from kserve.protocol.infer_type import RequestedOutput
from samples import EXTREMES, FLOWERS, GRPC_ADDRESS, HTTP_ADDRESS, SPECIES, assert_same, decoded, reference


def over_rest(method, *args):
    async def call():
        client = InferenceRESTClient(RESTConfig(protocol="v2"))
        options = {"model_name": args[0].model_name} if method == "infer" else {}
        try:
            return await getattr(client, method)(f"http://{HTTP_ADDRESS}", *args, **options)
        finally:
            await client.close()

    return asyncio.run(call())


def over_grpc(method, *args):
    async def call():
        async with InferenceGRPCClient(GRPC_ADDRESS) as client:
            return await getattr(client, method)(*args)

    return asyncio.run(call())


@pytest.fixture(params=[over_rest, over_grpc])
def call(request):
    return request.param


@pytest.fixture
def infer(call):
    return partial(call, "infer")


def tensor(name, datatype, array, binary):
    result = InferInput(name, list(array.shape), datatype)
    result.set_data_from_numpy(array, binary_data=binary)
    return result


def test_health(call):
    assert call("is_server_live") is True
    assert call("is_server_ready") is True
    assert call("is_model_ready", "iris") is True


# The client itself refuses FP16 that is not binary.
@pytest.mark.parametrize(
    ("datatype", "binary"), [(d, binary) for d in EXTREMES for binary in (True, False) if binary or d != "FP16"]
)
def test_datatype(infer, datatype, binary):
    array = EXTREMES[datatype]
    response = infer(
        InferRequest(
            f"echo-{datatype.lower()}",
            [tensor("INPUT0", datatype, array, binary)],
            request_outputs=[RequestedOutput("OUTPUT0", {"binary_data": binary})],
        )
    )
    [output] = response.outputs
    assert (output.name, output.datatype) == ("OUTPUT0", datatype)
    assert_same(output.as_numpy(), array)


def test_fraction_in_a_reply():
    def score(call):
        response = call("infer", InferRequest("scored", [InferInput("INPUT0", [1, 1], "FP32", [1.0])]))
        return response.outputs[0].parameters["score"]

    assert score(over_rest) == 0.4
    # The client's gRPC parameters have no float.
    assert score(over_grpc).string_param == "0.4"


def test_forest(infer):
    response = infer(InferRequest("iris", [InferInput("X", [3, 4], "FP32", FLOWERS)], request_id="7"))
    assert (response.model_name, response.id) == ("iris", "7")
    assert response.get_output_by_name("output_label").as_numpy().tolist() == SPECIES
    assert response.get_output_by_name("output_probability").as_numpy().argmax(axis=1).tolist() == SPECIES


def test_text_classifier(infer):
    tickets = InferInput("text", [2, 1], "BYTES", ["Where is my parcel", "How do I get a refund"])
    labels = infer(InferRequest("tickets", [tickets])).get_output_by_name("output_label")
    assert decoded(labels.as_numpy()) == ["shipping", "billing"]


def generate(call, model, **extra):
    prompts, parameters, _ = reference(model)
    # Several texts under shape [1], as MLServer's users send them.
    request = InferRequest(model, [InferInput("text_inputs", [1], "BYTES", prompts)], parameters=parameters | extra)
    return decoded(call("infer", request).get_output_by_name("generated_text").as_numpy())


@pytest.mark.parametrize("model", ["gpt2", "llama"])
def test_generation_equals_transformers(call, model):
    assert generate(call, model) == reference(model)[2]


def test_sampling():
    # The client's gRPC parameters have no float.
    sampled = generate(over_grpc, "llama", temperature="1.5", seed=7)
    assert sampled == generate(over_rest, "llama", temperature=1.5, seed=7)
    assert sampled != generate(over_rest, "llama")


@pytest.mark.parametrize(
    ("model", "message", "status", "code"),
    [("absent", '"absent"', 404, grpc.StatusCode.NOT_FOUND), ("iris", '"X"', 400, grpc.StatusCode.INVALID_ARGUMENT)],
)
def test_errors(model, message, status, code):
    def request():
        return InferRequest(model, [InferInput("X", [1, 3], "FP32", np.ones((1, 3), np.float32))])

    with pytest.raises(httpx.HTTPStatusError, match=message) as raised:
        over_rest("infer", request())
    assert raised.value.response.status_code == status
    with pytest.raises(grpc.RpcError, match=message) as raised:
        over_grpc("infer", request())
    assert raised.value.code() == code


def test_stub_reads_metadata_and_loads_models():
    with grpc.insecure_channel(GRPC_ADDRESS) as channel:
        stub = GRPCInferenceServiceStub(channel)
        assert stub.ServerMetadata(pb.ServerMetadataRequest()).name == "ortserve"
        assert stub.ModelMetadata(pb.ModelMetadataRequest(name="iris")).inputs[0].shape == [-1, 4]

        unloaded = stub.RepositoryModelUnload(pb.RepositoryModelUnloadRequest(model_name="echo-int8"))
        assert (unloaded.model_name, unloaded.isUnloaded) == ("echo-int8", True)
        assert over_grpc("is_model_ready", "echo-int8") is False
        assert over_rest("is_model_ready", "echo-int8") is False
        loaded = stub.RepositoryModelLoad(pb.RepositoryModelLoadRequest(model_name="echo-int8"))
        assert (loaded.model_name, loaded.isLoaded) == ("echo-int8", True)
        assert over_grpc("is_model_ready", "echo-int8") is True
