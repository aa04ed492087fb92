"""tritonclient over HTTP and gRPC, with its default settings unless a test says otherwise."""

import asyncio
import json
import queue
from collections import defaultdict

import ml_dtypes
import numpy as np
import pytest
import tritonclient.grpc as grpcclient
import tritonclient.grpc.aio as aioclient
import tritonclient.http as httpclient
from samples import EXTREMES, FLOWERS, GRPC_ADDRESS, HTTP_ADDRESS, SPECIES, assert_same, decoded, reference, texts
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

PROMPTS = ["The old mill stood", "Tell me a joke:", "Café 日本語"]
GENERATION = {"max_new_tokens": 12, "min_new_tokens": 12, "return_full_text": False}


class Triton:
    """A client with the module that makes its tensors."""

    def __init__(self, module, address):
        self.module, self.client = module, module.InferenceServerClient(address)
        self.is_grpc = module is grpcclient

    def tensor(self, name, array, **options):
        tensor = self.module.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
        tensor.set_data_from_numpy(array, **options)
        return tensor

    def echo(self, array, **options):
        model = "echo-" + np_to_triton_dtype(array.dtype).lower()
        return self.client.infer(model, [self.tensor("INPUT0", array)], **options).as_numpy("OUTPUT0")

    def generate(self, model, prompts, **parameters):
        result = self.client.infer(
            model, [self.tensor("text_input", texts(*prompts))], parameters=GENERATION | parameters
        )
        return decoded(result.as_numpy("generated_text"))

    def json(self, method, *args):
        return getattr(self.client, method)(*args, **({"as_json": True} if self.is_grpc else {}))

    def states(self):
        index = self.json("get_model_repository_index")
        return {model["name"]: model["state"] for model in (index["models"] if self.is_grpc else index)}


@pytest.fixture
def http():
    triton = Triton(httpclient, HTTP_ADDRESS)
    with triton.client:
        yield triton


@pytest.fixture
def grpc():
    triton = Triton(grpcclient, GRPC_ADDRESS)
    with triton.client:
        yield triton


@pytest.fixture(params=["http", "grpc"])
def triton(request):
    return request.getfixturevalue(request.param)


def test_health(triton):
    assert triton.client.is_server_live()
    assert triton.client.is_server_ready()
    assert triton.client.is_model_ready("iris")


def test_metadata(triton):
    server = triton.json("get_server_metadata")
    assert server["name"] == "ortserve"
    assert {"binary_tensor_data", "classification", "model_repository", "statistics"} <= set(server["extensions"])
    [tensor] = triton.json("get_model_metadata", "iris")["inputs"]
    assert (tensor["name"], tensor["datatype"], [int(dim) for dim in tensor["shape"]]) == ("X", "FP32", [-1, 4])


def test_fraction_in_a_reply(http, grpc):
    def output(triton):
        inputs = [triton.tensor("INPUT0", np.ones((1, 1), np.float32))]
        return triton.client.infer("scored", inputs).get_output("OUTPUT0")

    assert output(http)["parameters"]["score"] == 0.4
    assert output(grpc).parameters["score"].double_param == 0.4


@pytest.mark.parametrize("datatype", EXTREMES)
def test_datatype(triton, datatype):
    assert_same(triton.echo(EXTREMES[datatype]), EXTREMES[datatype])


@pytest.mark.parametrize("datatype", EXTREMES)
def test_datatype_in_json(http, datatype):
    result = http.client.infer(
        f"echo-{datatype.lower()}",
        [http.tensor("INPUT0", EXTREMES[datatype], binary_data=False)],
        outputs=[httpclient.InferRequestedOutput("OUTPUT0", binary_data=False)],
    )
    assert_same(result.as_numpy("OUTPUT0"), EXTREMES[datatype])


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_half_float_bit_for_bit(triton, dtype):
    array = np.arange(1 << 16, dtype=np.uint16).view(dtype).reshape(256, 256)
    assert_same(triton.echo(array), array)


def test_empty_tensor(triton):
    assert triton.echo(np.zeros((0, 3), np.float32)).shape == (0, 3)


def test_scalar(triton):
    scalar = np.array(2**53 + 1, np.int64)
    assert_same(triton.client.infer("echo-scalar", [triton.tensor("INPUT0", scalar)]).as_numpy("OUTPUT0"), scalar)


def test_large_tensor(triton):
    array = np.random.default_rng(0).random((3, 1 << 20), np.float32)
    assert_same(triton.echo(array), array)


def compression(triton, algorithm):
    if triton.is_grpc:
        return {"compression_algorithm": algorithm}
    return {"request_compression_algorithm": algorithm, "response_compression_algorithm": algorithm}


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_compression(triton, algorithm):
    array = np.tile(np.arange(100, dtype=np.int32), (500, 1))
    assert_same(triton.echo(array, **compression(triton, algorithm)), array)


@pytest.mark.parametrize("algorithm", [None, "gzip", "deflate"])
def test_size_limit_names_its_flag(triton, algorithm):
    with pytest.raises(InferenceServerException, match="--max-request-bytes"):
        triton.echo(np.zeros((65, 1 << 20), np.uint8), **compression(triton, algorithm))
    assert triton.client.is_server_ready()


def test_forest(triton):
    result = triton.client.infer("iris", [triton.tensor("X", FLOWERS)], request_id="é 7", priority=1, timeout=10**8)
    assert result.as_numpy("output_label").tolist() == SPECIES
    assert result.as_numpy("output_probability").argmax(axis=1).tolist() == SPECIES
    response = result.get_response(as_json=True) if triton.is_grpc else result.get_response()
    assert (response["model_name"], response["id"]) == ("iris", "é 7")


def test_requested_outputs(triton):
    outputs = [triton.module.InferRequestedOutput("output_label")]
    result = triton.client.infer("iris", [triton.tensor("X", FLOWERS)], outputs=outputs)
    assert result.as_numpy("output_label").tolist() == SPECIES
    assert result.as_numpy("output_probability") is None


def test_classification(triton):
    outputs = [triton.module.InferRequestedOutput("OUTPUT0", class_count=2)]
    classes = triton.echo(np.array([[0.25, 2, -1, 0.5]], np.float32), outputs=outputs)
    assert decoded(classes) == ["2.000000:1", "0.500000:3"]


def test_config(http, grpc):
    for config in http.json("get_model_config", "tickets"), grpc.json("get_model_config", "tickets")["config"]:
        [tensor] = config["input"]
        batch = [-1] if config.get("max_batch_size", 0) > 0 else []
        assert (config["name"], config["backend"]) == ("tickets", "onnxruntime")
        assert (tensor["name"], tensor["data_type"]) == ("text", "TYPE_STRING")
        assert batch + [int(dim) for dim in tensor["dims"]] == [-1, 1]
        assert config["output"][0]["data_type"] == "TYPE_STRING"
        assert config["instance_group"][0]["kind"] == "KIND_CPU"


def test_statistics(triton):
    def totals():
        [model] = triton.json("get_inference_statistics", "iris")["model_stats"]
        assert int(model["version"]) > 0
        timings = model["inference_stats"]
        assert {"queue", "compute_input", "compute_infer", "compute_output", "cache_hit", "cache_miss"} <= set(timings)
        counts = [model.get("inference_count"), timings["success"].get("count"), timings["fail"].get("count")]
        return np.array([int(count or 0) for count in counts])

    before = totals()
    triton.client.infer("iris", [triton.tensor("X", FLOWERS)])
    with pytest.raises(InferenceServerException):
        triton.client.infer("iris", [triton.tensor("Y", FLOWERS.astype(np.int8))])
    assert (totals() - before).tolist() == [len(FLOWERS), 1, 1]
    assert {"iris", "gpt2"} <= {model["name"] for model in triton.json("get_inference_statistics")["model_stats"]}


def test_repository(triton):
    assert triton.states()["echo-int8"] == "READY"
    triton.client.unload_model("echo-int8")
    assert triton.states()["echo-int8"] == "UNAVAILABLE"
    assert not triton.client.is_model_ready("echo-int8")
    with pytest.raises(InferenceServerException, match="echo-int8"):
        triton.echo(EXTREMES["INT8"])
    triton.client.load_model("echo-int8")
    assert_same(triton.echo(EXTREMES["INT8"]), EXTREMES["INT8"])
    with pytest.raises(InferenceServerException, match="absent"):
        triton.client.load_model("absent")


@pytest.mark.parametrize(
    ("model", "array", "statuses"),
    [
        ("absent", FLOWERS, {"404", "StatusCode.NOT_FOUND"}),
        ("iris", FLOWERS[:, :3], {"400", "StatusCode.INVALID_ARGUMENT"}),
    ],
)
def test_errors(triton, model, array, statuses):
    with pytest.raises(InferenceServerException, match='"absent"|"X"') as raised:
        triton.client.infer(model, [triton.tensor("X", array)])
    assert raised.value.status() in statuses


def test_error_about_a_long_name_arrives(grpc):
    with pytest.raises(InferenceServerException) as raised:
        grpc.client.infer("語" * 50_000, [grpc.tensor("X", FLOWERS)])
    assert raised.value.status() == "StatusCode.NOT_FOUND"


@pytest.mark.parametrize("model", ["gpt2", "llama"])
def test_generation_equals_transformers(triton, model):
    prompts, parameters, expected = reference(model)
    result = triton.client.infer(model, [triton.tensor("text_input", texts(*prompts))], parameters=parameters)
    assert decoded(result.as_numpy("generated_text")) == expected
    assert [json.loads(item)[0]["generated_text"] for item in result.as_numpy("output").flat] == expected
    assert result.as_numpy("generated_tokens").max() == parameters["max_new_tokens"]
    assert "length" in decoded(result.as_numpy("finish_reason"))


def test_fractional_parameters(http, grpc):
    sampled = grpc.generate("llama", PROMPTS, temperature=1.5, top_p=0.95, seed=7)
    assert sampled == http.generate("llama", PROMPTS, temperature=1.5, top_p=0.95, seed=7)
    assert sampled != grpc.generate("llama", PROMPTS)
    with pytest.raises(InferenceServerException, match="top_p"):
        grpc.generate("llama", PROMPTS, top_p=1.5)


@pytest.fixture
def replies(grpc):
    """The results and errors of the stream that it opens on the gRPC client."""
    received = queue.Queue()
    grpc.client.start_stream(callback=lambda result, error: received.put(error or result))
    yield lambda: received.get(timeout=60)
    grpc.client.stop_stream()
    assert received.empty()


def is_final(result):
    return result.get_response().parameters["triton_final_response"].bool_param


@pytest.mark.parametrize("empty_final", [False, True])
@pytest.mark.parametrize("model", ["gpt2", "llama"])
def test_streamed_generations_share_a_stream(grpc, replies, model, empty_final):
    prompts, parameters, expected = reference(model)
    for prompt in prompts:
        grpc.client.async_stream_infer(
            model,
            [grpc.tensor("text_input", texts(prompt))],
            request_id=prompt,
            parameters=parameters,
            enable_empty_final_response=empty_final,
        )
    chunks, finished = defaultdict(list), set()
    while len(finished) < len(prompts):
        result = replies()
        response = result.get_response()
        assert response.id not in finished
        assert "ignored_parameters" not in response.parameters
        assert (len(response.outputs) == 0) == (empty_final and is_final(result))
        if response.outputs:
            chunks[response.id] += decoded(result.as_numpy("generated_text"))
        if is_final(result):
            finished.add(response.id)
    assert all(len(chunks[prompt]) > 1 for prompt in prompts)
    assert ["".join(chunks[prompt]) for prompt in prompts] == expected


def test_stream_answers_in_order_and_outlives_an_error(grpc, replies):
    for i in range(200):
        model = "absent" if i == 5 else "echo-int32"
        grpc.client.async_stream_infer(model, [grpc.tensor("INPUT0", np.array([[i]], np.int32))])
    for i in range(200):
        reply = replies()
        if i == 5:
            assert "absent" in reply.message()
        else:
            assert (reply.as_numpy("OUTPUT0").item(), is_final(reply)) == (i, True)


def test_stream_error_as_status(grpc):
    received = queue.Queue()
    grpc.client.start_stream(callback=lambda result, error: received.put(error), headers={"triton_grpc_error": "true"})
    grpc.client.async_stream_infer("absent", [grpc.tensor("X", FLOWERS)])
    assert received.get(timeout=60).status() == "StatusCode.NOT_FOUND"


def test_asyncio_stream(grpc):
    async def requests():
        yield {"model_name": "gpt2", "inputs": [grpc.tensor("prompt", texts(PROMPTS[0]))], "parameters": GENERATION}

    async def stream():
        async with aioclient.InferenceServerClient(GRPC_ADDRESS) as client:
            return [
                decoded(result.as_numpy("generated_text"))[0] async for result, _ in client.stream_infer(requests())
            ]

    assert ["".join(asyncio.run(stream()))] == grpc.generate("gpt2", PROMPTS[:1])
