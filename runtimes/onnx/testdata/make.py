"""Writes the test graphs, and what Python's onnxruntime answers for the example models.

Usage: "$(.ci/python reference)" runtimes/onnx/testdata/make.py
"""

import json
import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import numpy_helper
from sklearn.datasets import load_iris

FOLDER = Path(__file__).parent
EXAMPLES = FOLDER.parents[2] / "examples" / "models"

GRAPHS = {
    "add": "g (float[batch, width] a, float[batch, width] b) => (float[batch, width] y) { y = Add(a, b) }",
    "attention": """g (float16[1, 64, 2048] x) => (float16[1, 64, 2048] y) <int32[1] last = {63}, int32 total = {64}> {
        y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 4>(x, x, x, , , last, total)
    }""",
    "columns": """g (float[?, 1] age, int64[?] visits, string[?, 1] city) => (float[?, 1] score, string[?, 1] place) {
        axes = Constant<value_ints = [1]>()
        wide = Unsqueeze(visits, axes)
        real = Cast<to = 1>(wide)
        score = Add(age, real)
        place = Identity(city)
    }""",
    "conv": """g (float[N, 1, H, W] x) => (float[N, 1, ?, ?] y) <float[1, 1, 2, 2] w = {1, 1, 1, 1}> {
        y = Conv(x, w)
    }""",
    "defaults": """g (float[N] x, float scale, optional(float[N]) shift) => (float[N] y, optional(float[N]) same)
        <float scale = {2}> {
        scaled = Mul(x, scale)
        given = OptionalHasElement(shift)
        y = If(given) <
            then_branch = t () => (float[N] shifted) { s = OptionalGetElement(shift) shifted = Add(scaled, s) },
            else_branch = e () => (float[N] plain) { plain = Identity(scaled) }
        >
        same = Identity(shift)
    }""",
    "divide": """g (int64[N] a, int64[N] b) => (int64[N] quotient, int64[N] rest, int32[N] narrow, int32[N] narrow_rest)
        <int64 half = {4294967296}, bool yes = {1}> {
        quotient = Div(a, b)
        rest = Mod(a, b)
        high = Div(a, half)
        c = Cast<to = 6>(high)
        d = Cast<to = 6>(b)
        narrow, narrow_rest = If(yes) <
            then_branch = t () => (int32[N] q, int32[N] r) { q = Div(c, d) r = Mod(c, d) },
            else_branch = e () => (int32[N] q2, int32[N] r2) { q2 = Identity(c) r2 = Identity(d) }
        >
    }""",
    "fill": "g (int64[1] size) => (float[?] y) { y = ConstantOfShape(size) }",
    "fill-sum": """g (int64[1] size) => (float[1] y) {
        ones = ConstantOfShape<value = float[1] {1}>(size)
        y = ReduceSum(ones)
    }""",
    "loop": """g (int64 turns) => (float total) <float zero = {0}, bool go = {1}> {
        total = Loop(turns, go, zero) <body = b (int64 i, bool c, float sum) => (bool d, float next) {
            d = Identity(c)
            next = Cos(sum)
        }>
    }""",
    "lookup": """g (int64[N] index) => (float[N] value, int64[N] negated) <float[3] table = {10, 20, 30}> {
        value = Gather(table, index)
        negated = Neg(index)
    }""",
    "lower": 'g (string[N] x) => (string[N] y) { y = StringNormalizer<case_change_action = "LOWER">(x) }',
    "map-input": """g (map(int64, float) x) => (float[1, 2] y) {
        y = ai.onnx.ml.DictVectorizer<int64_vocabulary = [1, 2]>(x)
    }""",
    "quantized": "g (float[N, 2] x) => (uint8[N, 2] y) { y, scale, zero = DynamicQuantizeLinear(x) }",
    "sequence": """g (float[N] x) => (seq(float[N]) both) {
        minus = Neg(x)
        both = SequenceConstruct(x, minus)
    }""",
    "unique": "g (int64[?] x) => (int64[?] y) { y = Unique(x) }",
    "unknown-operator": "g (float[N] x) => (float[N] y) { y = ai.onnx.ml.Missing(x) }",
    "unsorted-classes": """g (float[N, 3] x) => (seq(map(string, float)) p) {
        p = ai.onnx.ml.ZipMap<classlabels_strings = ["z", "a,b", "m"]>(x)
    }""",
}

# Each of its four tensors lies in another kind of place.
EXTERNAL = """
<ir_version: 10, opset_import: ["": 21, "local": 1]>
g (float[N, 256] x) => (float[N, 256] y) <float[1] initializer = {1}, bool yes = {1}> {
    attribute = Constant<value = float[1] {2}>()
    nested = If(yes) <
        then_branch = t () => (float[256] out) <float[1] inner = {4}> { out = Identity(inner) },
        else_branch = e () => (float[256] out2) { out2 = Identity(attribute) }
    >
    called = local.Eight(x)
    y = Sum(called, initializer, attribute, nested)
}
<domain: "local", opset_import: ["": 21]>
Eight (x) => (y) {
    eight = Constant<value = float[1] {8}>()
    y = Add(x, eight)
}
"""

TICKETS = ["Where is my parcel?", "I want a REFUND", "The app crashes, très lent 日本", ""]


def write_graphs() -> None:
    for name, text in GRAPHS.items():
        opsets = '"ai.onnx.ml": 1' if name == "unsorted-classes" else '"": 21, "ai.onnx.ml": 1'
        if "com.microsoft" in text:
            opsets += ', "com.microsoft": 1'
        model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> {text}")
        onnx.save(model, FOLDER / f"{name}.onnx")


def write_external() -> None:
    model = onnx.parser.parse_model(EXTERNAL)
    tensors = [
        model.graph.initializer[0],
        model.graph.node[0].attribute[0].t,
        model.graph.node[1].attribute[0].g.initializer[0],
        model.functions[0].node[0].attribute[0].t,
    ]
    weights = b""
    for tensor in tensors:
        tensor.CopyFrom(numpy_helper.from_array(np.repeat(numpy_helper.to_array(tensor), 256), tensor.name))
        onnx.external_data_helper.set_external_data(tensor, "weights.bin", len(weights), len(tensor.raw_data))
        weights += tensor.raw_data
        tensor.ClearField("raw_data")
    (FOLDER / "external").mkdir(exist_ok=True)
    (FOLDER / "external" / "weights.bin").write_bytes(weights)
    (FOLDER / "external" / "model.onnx").write_bytes(model.SerializeToString())


def answers(name: str, rows: np.ndarray) -> dict[str, object]:
    session = onnxruntime.InferenceSession(EXAMPLES / name / "model.onnx")
    labels, maps = session.run(None, {session.get_inputs()[0].name: rows})
    return {
        "inputs": rows.ravel().tolist(),
        "labels": labels.tolist(),
        "classes": list(maps[0]),
        "probabilities": [probability for row in maps for probability in row.values()],
    }


def main() -> None:
    write_graphs()
    write_external()
    iris = answers("iris", load_iris().data.astype(np.float32))
    tickets = answers("tickets", np.array(TICKETS).reshape(-1, 1))
    (FOLDER / "answers.json").write_text(json.dumps({"iris": iris, "tickets": tickets}) + "\n")


if __name__ == "__main__":
    main()
