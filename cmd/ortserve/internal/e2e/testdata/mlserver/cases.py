"""The requests that both servers get, by model."""

import json
from typing import Any

Input = dict[str, Any]


def tensor(name: str, data: list[Any], datatype: str = "BYTES", content_type: str | None = None) -> Input:
    parameters = {"parameters": {"content_type": content_type}} if content_type else {}
    return {"name": name, "shape": [len(data)], "datatype": datatype, "data": data} | parameters


def texts(name: str, *values: str) -> Input:
    return tensor(name, list(values))


def raw(name: str, value: str | float) -> Input:
    datatype = {str: "BYTES", bool: "BOOL", int: "INT64", float: "FP64"}[type(value)]
    return tensor(name, [value], datatype, "raw")


def hg_json(name: str, value: Any) -> Input:
    return tensor(name, [json.dumps(value)], content_type="hg_json")


def hg_jsonlist(name: str, *values: Any) -> Input:
    return tensor(name, [json.dumps(value) for value in values], content_type="hg_jsonlist")


def kwargs(**values: str | float) -> list[Input]:
    return [raw(name, value) for name, value in values.items()]


def spellings(name: str, first: str, second: str) -> list[Input]:
    """Each way to pass texts. name is the pipeline's own for them."""
    return [
        texts("args", first),
        raw(name, first),
        hg_json(name, first),
        hg_jsonlist("args", first),
        hg_jsonlist("args", [first, second]),
        texts("array_inputs", first),
        texts("array_inputs", first, second),
        texts(name, first),
        texts(name, first, second),
        hg_json(name, [first, second]),
        hg_jsonlist(name, first, second),
    ]


def positional(first: str, second: str) -> list[Input]:
    """For a pipeline that has no name for its texts."""
    return [text for text in spellings("", first, second) if text["name"]]


def each(inputs: list[Input], *options: list[Input]) -> list[list[Input]]:
    return [[text, *option] for text in inputs for option in options or ([],)]


STORY, QUESTION = "The old mill stood by the", "Naïve question: is the café ☕ open , or isn't it ?"
ARTICLE = (
    "The town council voted on Tuesday to repair the old stone bridge, which has been closed since the spring floods. "
    "The work will take eight months and cost two million euros. Shop owners on both banks welcomed the decision, "
    "saying that their trade had fallen by half. A ferry will run every hour until the bridge opens again."
)
PRAISE, COMPLAINT = "A warm, funny and moving film.", "The plot was dull and the café scene too long."
PEOPLE, PLACES = "Zoë Wolfgangsson works for Siemens in São Paulo.", "The Danube flows through Vienna."
CONTEXT = "The café by the mill opened in 1902, and Zoë Brandt has run it since 1998."
WHO, WHEN = "Who runs the café?", "When did the café open?"

GREEDY = kwargs(max_new_tokens=12, do_sample=False)
BEAMS = [*GREEDY, *kwargs(num_beams=3, num_return_sequences=2)]
LENGTHS = kwargs(max_length=40, min_length=5, do_sample=False)
LABELS = texts("candidate_labels", "cinema", "politics", "food")

CASES: dict[str, list[list[Input]]] = {
    "generation": [
        *each(spellings("text_inputs", STORY, QUESTION), GREEDY),
        *each([texts("args", STORY), texts("text_inputs", STORY, QUESTION)], BEAMS),
        *each(
            [texts("args", QUESTION)],
            [*GREEDY, *kwargs(return_full_text=False, repetition_penalty=1.3)],
            [*GREEDY, *kwargs(clean_up_tokenization_spaces=True)],
            [*GREEDY, hg_json("bad_words_ids", [[198], [628]])],
            kwargs(max_length=30, do_sample=False, no_repeat_ngram_size=2),
            kwargs(max_new_tokens=12, do_sample=True, top_k=1, temperature=0.7),
        ),
    ],
    "generation-kwargs": each(
        [texts("args", QUESTION)],
        *([*GREEDY, *kwargs(clean_up_tokenization_spaces=clean)] for clean in (True, False)),
    ),
    "text2text": [
        *each(positional("Translate to German: good morning", "What is the capital of France?"), GREEDY),
        *each([texts("args", STORY), texts("array_inputs", STORY, PLACES)], BEAMS),
    ],
    "summarization": [
        *each([texts("args", ARTICLE), texts("array_inputs", ARTICLE, CONTEXT)], LENGTHS),
        [texts("args", ARTICLE), *LENGTHS, *kwargs(num_beams=1, truncation=True, clean_up_tokenization_spaces=True)],
    ],
    "translation": each([texts("args", PLACES), texts("array_inputs", PLACES, PRAISE)], LENGTHS, BEAMS),
    "classification": [
        *each(spellings("inputs", PRAISE, COMPLAINT)),
        *each(
            [texts("args", PRAISE), texts("array_inputs", PRAISE, COMPLAINT)],
            kwargs(top_k=2),
            [hg_json("top_k", None)],
            kwargs(return_all_scores=True),
            kwargs(function_to_apply="none"),
        ),
        [texts("args", ARTICLE * 12), *kwargs(truncation=True)],
        [hg_json("inputs", {"text": PRAISE, "text_pair": COMPLAINT})],
        [hg_jsonlist("inputs", {"text": PRAISE, "text_pair": COMPLAINT}, {"text": COMPLAINT})],
    ],
    "batched": each([texts("array_inputs", PRAISE), texts("array_inputs", PRAISE, COMPLAINT)]),
    "entities": [
        *each(spellings("inputs", PEOPLE, PLACES)),
        *each([texts("args", PEOPLE)], *(kwargs(aggregation_strategy=name) for name in ("simple", "first", "max"))),
        [texts("array_inputs", "nothing to see here", PLACES)],
    ],
    "answers": [
        [texts("question", WHO), texts("context", CONTEXT)],
        [texts("question", WHO, WHEN), texts("context", CONTEXT, CONTEXT)],
        [texts("question", WHO, WHEN), raw("context", CONTEXT)],
        kwargs(question=WHO, context=CONTEXT),
        kwargs(question=WHO, context=CONTEXT, top_k=3),
        kwargs(question=WHO, context=f"{ARTICLE * 8} {CONTEXT}"),
        [hg_jsonlist("args", {"question": WHO, "context": CONTEXT})],
        [hg_jsonlist("array_inputs", *({"question": question, "context": CONTEXT} for question in (WHO, WHEN)))],
    ],
    "zero-shot": [
        *each([texts("args", PRAISE), raw("sequences", PRAISE), texts("array_inputs", PRAISE, COMPLAINT)], [LABELS]),
        [hg_jsonlist("args", [PRAISE, COMPLAINT], ["cinema", "food"])],
        [texts("sequences", PRAISE), hg_json("candidate_labels", ["cinema", "food"]), *kwargs(multi_label=True)],
        [texts("args", PRAISE), *kwargs(candidate_labels="cinema, food", hypothesis_template="It is about {}.")],
    ],
    "masks": [
        *each(spellings("inputs", "Paris is the [MASK] of France.", "The café is [MASK] today.")),
        [texts("args", "The [MASK] sat on the [MASK]."), *kwargs(top_k=2)],
        [texts("args", "The café is [MASK] today."), texts("targets", "open", "closed")],
    ],
    "features": each(positional(PRAISE, COMPLAINT)),
    "features-optimum": each([texts("args", PRAISE), texts("array_inputs", PRAISE, COMPLAINT)]),
}
