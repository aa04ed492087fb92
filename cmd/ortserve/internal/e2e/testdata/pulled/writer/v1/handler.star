def preprocess(request):
    request["inputs"] = ["The old " + text for text in request["inputs"]]
    return request

def postprocess(outputs, request):
    return {"story": outputs[0]["generated_text"]}
