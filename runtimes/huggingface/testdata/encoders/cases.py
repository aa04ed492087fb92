"""Requests for each encoder task, with the answers of transformers and sentence-transformers.

A case's output is what MLServer's Hugging Face runtime makes of the pipeline's result: the
elements of a list, or else the result alone.

Version 5 of transformers has dropped a pipeline and some parameters that are still served. Under
version 4 each task gives only those cases, and under version 5 only the others.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import sentence_transformers
import torch
import transformers

Case = dict[str, Any]

IS_OLDER = transformers.__version__.startswith("4.")

TEXTS = [
    "Angela Merkel met Tim Cook of Apple in New York.",
    "I loved it!",
    "  Zoë Müller ☕ flew from São Paulo to 東京 😀 and didn't like Lufthansa. ",
    "The mill was dull, slow and far too long.",
]
STORY = (
    "The old mill stood by the river Avon. Zoë Müller, who came from São Paulo ☕, bought it in 1987 for nine pounds. "
    "She sold flour to bakers in Bristol and to the Royal Navy. "
)
FILLER = "Rain fell on the hills, and the carts rolled slowly past the church. "
ENDING = "In the end the mill was sold to Henry Ford, who painted it green."


def plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return round(value, 6) if isinstance(value, float) else value


def case(task: str, inputs: dict[str, Any], parameters: dict[str, Any], result: Any) -> Case:
    output = plain(result)
    return {
        "task": task,
        "inputs": inputs,
        "parameters": parameters,
        "output": output if isinstance(output, list) else [output],
    }


class Pipeline:
    """Calls a pipeline as MLServer does."""

    def __init__(self, task: str, model: str) -> None:
        self.task = task
        self.pipeline = transformers.pipeline(task, model=model, dtype=torch.float32, device="cpu")
        self.limit: int = self.pipeline.tokenizer.model_max_length

    def __call__(self, inputs: dict[str, Any], ours: dict[str, Any] | None = None, **parameters: Any) -> Case:
        """`ours` are parameters that only ortserve needs, since it never truncates unasked."""
        named = dict(inputs)
        args = named.pop("args", [])
        if "array_inputs" in named:
            args = [named.pop("array_inputs"), *args]
        result = self.pipeline(*args, **named, **json.loads(json.dumps(parameters)))
        return case(self.task, inputs, parameters | (ours or {}), result)

    def long_text(self) -> str:
        return STORY + FILLER * (self.limit // 12) + ENDING


def feature_extraction(model: str) -> list[Case]:
    if IS_OLDER:
        return []
    run = Pipeline("feature-extraction", model)
    return [
        run({"args": [TEXTS[1]]}),
        run({"array_inputs": [TEXTS[1], "a", f"a{run.pipeline.tokenizer.pad_token} mill"]}),
        run({"args": [TEXTS[0]]}, tokenize_kwargs={"truncation": True, "max_length": 4}),
    ]


def text_classification(model: str) -> list[Case]:
    run = Pipeline("text-classification", model)
    pairs = [{"text": TEXTS[1], "text_pair": TEXTS[3]}, {"text": TEXTS[0], "text_pair": "So?"}]
    if IS_OLDER:
        return [
            run({"args": [TEXTS[1]]}, return_all_scores=True),
            run({"array_inputs": TEXTS[:2]}, return_all_scores=True, function_to_apply="none"),
            run({"args": pairs[:1]}, return_all_scores=True),
        ]
    return [
        run({"args": [TEXTS[0]]}),
        run({"args": [TEXTS[0]]}, top_k=None),
        run({"array_inputs": [*TEXTS, ""]}),
        run({"array_inputs": TEXTS}, top_k=1),
        run({"array_inputs": TEXTS}, top_k=2, function_to_apply="sigmoid"),
        run({"args": pairs[:1]}),
        run({"array_inputs": pairs}, top_k=None),
        run({"array_inputs": [run.long_text(), TEXTS[1]]}, truncation=True, top_k=None),
        run({"array_inputs": pairs}, truncation=True, max_length=11, top_k=None),
    ]


def zero_shot_classification(model: str) -> list[Case]:
    if IS_OLDER:
        return []
    run = Pipeline("zero-shot-classification", model)
    labels = ["politics", "travel", "a review"]
    return [
        run({"array_inputs": TEXTS, "candidate_labels": labels}, {"truncate": True}),
        run({"array_inputs": TEXTS[:1], "candidate_labels": ["politics, travel"]}),
        run({"args": [TEXTS[1], "good, bad"]}),
        run({"args": [TEXTS[3]]}, candidate_labels=labels, multi_label=True, hypothesis_template="It is about {}."),
        run({"args": [run.long_text()]}, {"truncate": True}, candidate_labels="trade,sport"),
    ]


def token_classification(model: str) -> list[Case]:
    run = Pipeline("token-classification", model)
    if IS_OLDER:
        return [run({"args": [TEXTS[0]]}, grouped_entities=True, ignore_labels=["PER"])]
    return [
        run({"args": [TEXTS[0]]}),
        run({"array_inputs": [*TEXTS, ""]}, ignore_labels=[]),
        *(
            run({"array_inputs": TEXTS}, aggregation_strategy=strategy)
            for strategy in ["simple", "first", "average", "max"]
        ),
        run({"args": [run.long_text()]}, {"truncate": True}, aggregation_strategy="simple"),
        run({"array_inputs": [run.long_text(), TEXTS[0]]}, aggregation_strategy="first", stride=run.limit // 4),
    ]


def question_answering(model: str) -> list[Case]:
    if not IS_OLDER:
        return []
    run = Pipeline("question-answering", model)
    questions = ["Who bought the mill?", "Who painted it?"]
    return [
        run({"question": questions[:1], "context": [STORY]}),
        run({"args": ["Where is she from?", STORY]}, top_k=3),
        run({"question": questions, "context": [STORY, run.long_text()]}),
        run({"question": questions, "context": [STORY, run.long_text()]}, top_k=2, max_seq_len=48, doc_stride=8),
        run({"array_inputs": [{"question": "When?", "context": STORY}]}, top_k=4, align_to_words=False),
        run({"question": ["Why?"], "context": [TEXTS[0]]}, top_k=3, handle_impossible_answer=True, max_answer_len=2),
    ]


def fill_mask(model: str) -> list[Case]:
    if IS_OLDER:
        return []
    run = Pipeline("fill-mask", model)
    # Version 4 saved an untied head's bias under one name, and version 5 would leave the other at zero.
    if head := getattr(run.pipeline.model, "lm_head", None):
        head.decoder.bias = head.bias
    mask = run.pipeline.tokenizer.mask_token
    one, two = f"The capital of France is {mask}.", f"Zoë ☕ didn't {mask} the old {mask} , did she ?"
    return [
        run({"args": [one]}),
        run({"array_inputs": [one]}, top_k=2),
        run({"args": [two]}, top_k=2),
        run({"array_inputs": [one, two]}, top_k=1),
        run({"args": [one]}, targets=["the", " mill", "riverboats"]),
    ]


def text_ranking(model: str) -> list[Case]:
    if IS_OLDER:
        return []
    encoder = sentence_transformers.CrossEncoder(model, model_kwargs={"dtype": torch.float32}, device="cpu")
    query, texts = "Who bought the mill?", [*TEXTS, STORY + FILLER * 60, ""]

    def ranked(parameters: dict[str, Any], **options: Any) -> Case:
        hits = encoder.rank(query, texts, **options)
        result = [{"index": hit["corpus_id"], "score": hit["score"]} for hit in hits]
        return case("text-ranking", {"query": [query], "texts": texts}, parameters | {"truncate": True}, result)

    return [
        ranked({}),
        ranked({"top_k": 2, "function_to_apply": "sigmoid"}, top_k=2, activation_fn=torch.nn.Sigmoid()),
        ranked({"raw_scores": True}, activation_fn=torch.nn.Identity()),
        ranked({"prompt": "Say: "}, prompt="Say: "),
    ]


def sentence_embeddings(model: str) -> list[Case]:
    if IS_OLDER:
        return []
    encoder = sentence_transformers.SentenceTransformer(model, model_kwargs={"dtype": torch.float32}, device="cpu")

    def embedded(texts: list[str], parameters: dict[str, Any], **options: Any) -> Case:
        return case("sentence-embeddings", {"text_inputs": texts}, parameters, encoder.encode(texts, **options))

    texts = [*TEXTS, "", " mill", "ΟΔΟΣ [MASK] <mask>\n", STORY, STORY + FILLER * 60]
    source, others = encoder.encode(TEXTS[:1]), encoder.encode(TEXTS)
    return [
        embedded(texts, {"truncate": True}),
        embedded(TEXTS[:2], {"prompt": "Query: "}, prompt="Query: "),
        embedded(TEXTS[:2], {"dimensions": 8, "normalize": True}, truncate_dim=8, normalize_embeddings=True),
        *(
            embedded(TEXTS[:2], {"prompt_name": name}, prompt_name=name)
            for name, prompt in encoder.prompts.items()
            if prompt
        ),
        case(
            "sentence-similarity",
            {"source_sentence": TEXTS[:1], "sentences": TEXTS},
            {"truncate": True},
            encoder.similarity(source, others)[0].numpy(),
        ),
    ]


def write(path: Path, cases: list[Case]) -> None:
    """The first case's task is the one that ortserve must infer. The other version's cases stay."""
    kept = [item for item in json.loads(path.read_text()) if ("older" in item) != IS_OLDER] if path.exists() else []
    cases = kept + [item | {"older": True} for item in cases] if IS_OLDER else cases + kept
    lines = [json.dumps(item, separators=(",", ":"), ensure_ascii=False) for item in cases]
    path.write_text("[\n" + ",\n".join(lines) + "\n]\n")
