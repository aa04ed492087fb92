"""A FLAN-T5 endpoint on ortserve's engine. ../flan-t5-endpoint is the same on transformers."""

DEFAULTS = {"max_new_tokens": 128, "do_sample": False, "num_beams": 1, "truncate": True}

def preprocess(request):
    texts = request["inputs"] or request.pop("input", None) or request.pop("texts", None)
    if not texts:
        reject(400, "send inputs, input or texts")
    request["inputs"] = texts if type(texts) == "list" else [texts]
    request["parameters"] = DEFAULTS | request["parameters"]
    return request

def postprocess(outputs, request):
    # With num_return_sequences, each text has a list of outputs.
    groups = [output if type(output) == "list" else [output] for output in outputs]
    return {"outputs": [output["generated_text"] for group in groups for output in group]}
