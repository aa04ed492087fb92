"""Builds the models in this folder, and the trained parts of ../ensemble.

Usage: "$(.ci/python reference)" examples/models/build.py
"""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import TensorProto, helper, numpy_helper
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

FOLDER = Path(__file__).parent

DATATYPES = {
    "bool": TensorProto.BOOL,
    "uint8": TensorProto.UINT8,
    "uint16": TensorProto.UINT16,
    "uint32": TensorProto.UINT32,
    "uint64": TensorProto.UINT64,
    "int8": TensorProto.INT8,
    "int16": TensorProto.INT16,
    "int32": TensorProto.INT32,
    "int64": TensorProto.INT64,
    "fp16": TensorProto.FLOAT16,
    "bf16": TensorProto.BFLOAT16,
    "fp32": TensorProto.FLOAT,
    "fp64": TensorProto.DOUBLE,
    "bytes": TensorProto.STRING,
}

# Model-written and model-labelled: enough to show a string input, and no more.
TICKETS = {
    "billing": [
        "I was charged twice this month",
        "Please send me the invoice for March",
        "How do I get a refund",
        "My card payment was declined",
        "The price on my bill is wrong",
        "Cancel my subscription and refund the payment",
    ],
    "shipping": [
        "Where is my parcel",
        "The delivery is three days late",
        "My order arrived at the wrong address",
        "The tracking number shows nothing",
        "The courier left a damaged parcel",
        "When will my order ship",
    ],
    "technical": [
        "The app crashes when it starts",
        "I cannot log in with my password",
        "The page shows an error",
        "The update broke the search screen",
        "The app is slow and freezes",
        "My password reset link gives an error",
    ],
}


def iris() -> onnx.ModelProto:
    """A random forest as skl2onnx exports it by default, probability maps included."""
    features, species = load_iris(return_X_y=True)
    forest = RandomForestClassifier(n_estimators=20, random_state=0).fit(features, species)
    return to_onnx(forest, name="iris", initial_types=[("X", FloatTensorType([None, 4]))])


def tickets() -> onnx.ModelProto:
    """A text classifier with a string input and string labels."""
    texts = [text for examples in TICKETS.values() for text in examples]
    topics = [topic for topic, examples in TICKETS.items() for _ in examples]
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(C=20)).fit(texts, topics)
    return to_onnx(
        pipeline,
        name="tickets",
        initial_types=[("text", StringTensorType([None, 1]))],
        # The default, en_US.UTF-8, is missing from most container images.
        options={TfidfVectorizer: {"locale": "C"}},
    )


def ticket_steps() -> tuple[Tokenizer, onnx.ModelProto]:
    """A tokenizer, and a classifier that adds up a row of weights for each of its tokens."""
    texts = [text for examples in TICKETS.values() for text in examples]
    topics = [topic for topic, examples in TICKETS.items() for _ in examples]
    words = ["[PAD]", "[UNK]", *sorted({word for text in texts for word in text.lower().split()})]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    counts = [np.bincount(row.ids, minlength=len(words)) for row in tokenizer.encode_batch(texts)]
    regression = LogisticRegression(C=20).fit(counts, topics)
    tokenizer.enable_padding()
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        classifier (int64[rows, tokens] input_ids, int64[rows, tokens] attention_mask) => (float[rows, 3] logits)
        <int64[1] token_axis = {1}, int64[1] class_axis = {2}> {
            votes = Gather(weights, input_ids)
            mask = Cast<to = 1>(attention_mask)
            column = Unsqueeze(mask, class_axis)
            kept = Mul(votes, column)
            total = ReduceSum<keepdims = 0>(kept, token_axis)
            logits = Add(total, bias)
        }""")
    for name, values in ("weights", regression.coef_.T), ("bias", regression.intercept_):
        model.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    return tokenizer, model


def echo(element_type: int, shape: list[str]) -> onnx.ModelProto:
    graph = helper.make_graph(
        [helper.make_node("Identity", ["INPUT0"], ["OUTPUT0"])],
        "echo",
        [helper.make_tensor_value_info("INPUT0", element_type, shape)],
        [helper.make_tensor_value_info("OUTPUT0", element_type, shape)],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def scale(factor: int) -> onnx.ModelProto:
    return onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 21]>
        scale (float[rows, 4] X) => (float[rows, 4] product, float[rows, 4] quotient) <float factor = {{{factor}}}> {{
            product = Mul(X, factor)
            quotient = Div(X, factor)
        }}""")


def save(name: str, model: onnx.ModelProto) -> None:
    onnx.checker.check_model(model)
    (FOLDER / name).mkdir(exist_ok=True)
    onnx.save(model, FOLDER / name / "model.onnx")


def main() -> None:
    save("iris", iris())
    save("tickets", tickets())
    tokenizer, classifier = ticket_steps()
    tokenizer.save(str(FOLDER / "../ensemble/tokenizer/1/tokenizer.json"))
    save("../ensemble/classifier/1", classifier)
    for version in 1, 2:
        save(f"scale/{version}", scale(version))
    for name, element_type in DATATYPES.items():
        save(f"echo-{name}", echo(element_type, ["rows", "columns"]))
    save("echo-scalar", echo(TensorProto.INT64, []))


if __name__ == "__main__":
    main()
