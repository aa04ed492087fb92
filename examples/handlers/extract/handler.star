"""Finds a person's name and city in each text, and replies with clean JSON."""

FIELDS = ["name", "city"]

TEMPLATE = """Write the person's name and city as JSON.

Text: Ada Lovelace was born in London in 1815.
JSON: {"name": "Ada Lovelace", "city": "London"}

Text: In Warsaw, the young Marie Curie worked as a governess.
JSON: {"name": "Marie Curie", "city": "Warsaw"}

Text: %s
JSON:"""

def preprocess(request):
    texts = request["inputs"]
    if not texts or any([type(text) != "string" or not text.strip() for text in texts]):
        reject(422, "send the text to read in inputs")
    request["inputs"] = [TEMPLATE % " ".join(text.split()) for text in texts]
    request["parameters"].setdefault("max_new_tokens", 48)
    request["parameters"].update(do_sample = False, num_return_sequences = 1, return_full_text = False, stop = ["\n\n"])
    return request

def postprocess(outputs, request):
    return [clean(output["generated_text"]) for output in outputs]

def clean(text):
    """Reads the first object in text, despite chatter, code fences and a trailing comma."""
    found = re.search(r"\{[^{}]*\}", text)
    record = json.decode(re.sub(r",\s*\}$", "}", found.group()), {}) if found else {}
    return {field: record.get(field) for field in FIELDS}
