"""tritonclient on a copy of examples/ensemble, which is in SERVER_MODELS and has yet to be loaded."""

import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tritonclient.grpc as grpcclient
import tritonclient.http as httpclient
from samples import GRPC_ADDRESS, HTTP_ADDRESS
from test_tritonclient import Triton
from tritonclient.utils import InferenceServerException

MODELS = Path(os.environ["SERVER_MODELS"])
TRANSPORTS = [(httpclient, HTTP_ADDRESS), (grpcclient, GRPC_ADDRESS)]
TEXTS = np.array([["Where is my parcel?"], ["The app crashes"], ["I want a refund, café"]], object)
LABELS = [[b"shipping"], [b"technical"], [b"billing"]]


@pytest.fixture(params=TRANSPORTS, ids=["http", "grpc"])
def triton(request):
    triton = Triton(*request.param)
    with triton.client:
        triton.client.load_model("triage")
        yield triton


def infer(triton, model, inputs, **options):
    return triton.client.infer(model, [triton.tensor(name, array) for name, array in inputs.items()], **options)


def answer(result):
    return result.as_numpy("label").tolist(), result.as_numpy("score").tolist()


def in_turn(triton):
    tokens = infer(triton, "tokenizer", {"text": TEXTS})
    logits = infer(triton, "classifier", {name: tokens.as_numpy(name) for name in ("input_ids", "attention_mask")})
    return answer(infer(triton, "labels", {"logits": logits.as_numpy("logits")}))


def test_it_answers_as_its_steps_do(triton):
    labels, scores = answer(infer(triton, "triage", {"text": TEXTS}))
    assert labels == LABELS
    assert (labels, scores) == in_turn(triton)


def test_outputs_and_parameters(triton):
    outputs = [triton.module.InferRequestedOutput("label")]
    result = infer(triton, "triage", {"text": TEXTS}, outputs=outputs, parameters={"min_score": "2"})
    assert result.as_numpy("label").tolist() == [[b"unsure"]] * 3
    assert result.as_numpy("score") is None


def test_an_error_names_its_step(triton):
    with pytest.raises(InferenceServerException, match=r'step 1 \(model "tokenizer"\): model.py:\d+.*UnicodeDecode'):
        infer(triton, "triage", {"text": np.array([[b"\xff"]], object)})


def test_its_description(triton):
    assert triton.json("get_model_metadata", "triage")["platform"] == "ensemble"
    config = triton.json("get_model_config", "triage")
    steps = config.get("config", config)["ensemble_scheduling"]["step"]
    assert [step["model_name"] for step in steps] == ["tokenizer", "classifier", "labels"]
    assert int(steps[0]["model_version"]) == -1
    assert steps[0]["output_map"] == {"input_ids": "ids", "attention_mask": "mask"}


def test_no_call_fails_while_each_step_is_swapped():
    stop = threading.Event()
    started = threading.Semaphore(0)

    def keep_calling(transport):
        triton = Triton(*transport)
        with triton.client:
            started.release()
            calls = 0
            while not stop.is_set():
                assert answer(infer(triton, "triage", {"text": TEXTS})) == expected
                calls += 1
            return calls

    triton = Triton(grpcclient, GRPC_ADDRESS)
    with triton.client, ThreadPoolExecutor(4) as pool:
        triton.client.load_model("triage")
        expected = in_turn(triton)
        callers = [pool.submit(keep_calling, transport) for transport in TRANSPORTS * 2]
        try:
            for _ in callers:
                started.acquire()
            for step in "tokenizer", "classifier", "labels":
                shutil.copytree(MODELS / step / "1", MODELS / step / "2")
                triton.client.load_model(step)
                assert triton.json("get_model_metadata", step)["versions"] == ["2"]
        finally:
            stop.set()
        assert all(caller.result() > 0 for caller in callers)


def test_it_unloads_with_the_steps_that_only_it_asked_for():
    triton = Triton(httpclient, HTTP_ADDRESS)
    with triton.client:
        for model in "triage", "tokenizer", "classifier", "labels":
            triton.client.unload_model(model)
        triton.client.load_model("classifier")
        triton.client.load_model("triage")
        assert set(triton.states().values()) == {"READY"}
        triton.client.unload_model("triage", unload_dependents=True)
        assert [model for model, state in triton.states().items() if state == "READY"] == ["classifier"]
