"""Writes the test graphs, and what Python's onnxruntime answers for the example models.

Usage: "$(.ci/python reference)" runtimes/onnx/testdata/make.py
"""

import json
import os
import re
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import numpy_helper
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import MultiOutputClassifier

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
    # Each graph named "grow" takes memory in step with n, and answers with a count.
    "grow-scan": """g (int64 n, string[1] text) => (int64 count) <bool go = {1}> {
        all = Loop(n, go) <body = b (int64 i, bool c) => (bool d, int64 kept) { d = Identity(c) kept = Neg(i) }>
        count = Size(all)
    }""",
    "grow-sequence": """g (int64 n, string[1] text) => (int64 count) <int64 one = {1}, int64 zero = {0}> {
        numbers = Range(zero, n, one)
        all = SplitToSequence(numbers)
        count = SequenceLength(all)
    }""",
    "grow-carried": """g (int64 n, string[1] text) => (int64 count) <bool go = {1}> {
        long = Loop(n, go, text) <body = b (int64 i, bool c, string[1] t) => (bool d, string[1] u) {
            d = Identity(c)
            u = StringConcat(t, t)
        }>
        count = Size(long)
    }""",
    **{
        f"grow-{name}": f"""g (int64 n, string[1] text) => (int64 count) <int64[1] one = {{1}}> {{
            size = Mul(n, one) {body} count = Size(all)
        }}"""
        for name, body in {
            "tile": "all = Tile(text, size)",
            "expand": "all = Expand(text, size)",
            "gather": "zeros = ConstantOfShape<value = int64[1] {0}>(size) all = Gather(text, zeros)",
            "join": "zeros = ConstantOfShape(size) words = Cast<to = 8>(zeros) all = StringConcat(text, words)",
        }.items()
    },
    "empty-rows": """g (int64[2] size) => (int64 count) {
        zeros = ConstantOfShape(size)
        sums = LogSoftmax(zeros)
        count = Size(sums)
    }""",
    "lookup": """g (int64[N] index) => (float[N] value, int64[N] negated) <float[3] table = {10, 20, 30}> {
        value = Gather(table, index)
        negated = Neg(index)
    }""",
    "lower": 'g (string[N] x) => (string[N] y) { y = StringNormalizer<case_change_action = "LOWER">(x) }',
    "lstm": """g (float[T, N, 1] x, int32[N] lengths) => (float[1, N, 1] h) <float[1, 4, 1] w = {1, 1, 1, 1}> {
        y, h = LSTM<hidden_size = 1>(x, w, w, , lengths)
    }""",
    # The tensor that reaches the GRU is cut inside a branch.
    "gru-in-a-branch": """g (float[T, 1, 1] x, int64[1] steps) => (float[1, 1, 1] out)
        <float[1, 3, 1] w = {1, 1, 1}, int64[1] zero = {0}> {
        some = ReduceMax<keepdims = 0>(x)
        wanted = Cast<to = 9>(some)
        out = If(wanted) <
            then_branch = t () => (float[1, 1, 1] h) {
                cut = Slice(x, zero, steps)
                y, h = GRU<hidden_size = 1>(cut, w, w)
            },
            else_branch = e () => (float[1, 1, 1] m) { m = ReduceMax(x) }>
    }""",
    "top": "g (float[N, K] x, int64[1] k) => (float[N, ?] y) { y, i = TopK(x, k) }",
    "map-input": """g (map(int64, float) x) => (float[1, 2] y) {
        y = ai.onnx.ml.DictVectorizer<int64_vocabulary = [1, 2]>(x)
    }""",
    "quantized": "g (float[N, 2] x) => (uint8[N, 2] y) { y, scale, zero = DynamicQuantizeLinear(x) }",
    "sequence": """g (float[N] x) => (seq(float[N]) both) {
        minus = Neg(x)
        both = SequenceConstruct(x, minus)
    }""",
    # This is how PyTorch exports squeeze(1) for an axis whose length varies.
    "squeeze-if-one": """g (float[N, L, 4] x) => (float[N, ?] y) <int64[1] one = {1}, int64[2] flat = {0, -1}> {
        length = Shape<start = 1, end = 2>(x)
        single = Equal(length, one)
        squeezed = If(single) <
            then_branch = t () => (float[] a) { a = Squeeze(x, one) },
            else_branch = e () => (float[] b) { b = Identity(x) }
        >
        weights = Softmax<axis = -2>(squeezed)
        y = Reshape(weights, flat)
    }""",
    # The convolution refuses under 3 steps, and GRU aborts on the none that are left of up to 10.
    "trimmed-gru": """g (float[N, 1, L] x) => (float[N, 1, 1] y)
        <float[1, 1, 3] w = {1, 1, 1}, float[1, 3, 1] gates = {1, 1, 1}, int64[1] skip = {8}, int64[1] end = {9999}> {
        features = Conv(x, w)
        steps = Transpose<perm = [2, 0, 1]>(features)
        late = Slice(steps, skip, end)
        all, last = GRU<hidden_size = 1>(late, gates, gates)
        y = Transpose<perm = [1, 0, 2]>(last)
    }""",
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

# Each is the body of a graph from x, a float[N, 4], to y.
MIXING = {
    "softmax-of-rows": "y = Softmax<axis = 0>(x)",
    "mean-of-rows": "m = ReduceMean(x, first) y = Sub(x, m)",
    "only-large-values": "m = ReduceMax(x, first) large = Greater(x, thousand) y = Where(large, m, x)",
    "running-sum": "above = Sub(x, thousand) r = Relu(above) y = CumSum(r, zero)",
    "transposed": "t = Transpose(x) s = Softmax(t) y = Transpose(s)",
    "attention-over-rows": "t = Transpose(x) w = MatMul(x, t) y = MatMul(w, x)",
    "folded": "r = Reshape(x, by_three) s = Softmax(r) y = Reshape(s, by_four)",
    "shuffled": "t = Transpose(x) y = Reshape(t, by_four)",
    "reversed": "y = Slice(x, last, lowest, first, last)",
    "row-by-value": "s = ReduceSum<keepdims = 0>(x, last) k = Div(s, thousand) i = Cast<to = 7>(k) y = Gather(x, i)",
    "row-count": "n = Shape<end = 1>(x) f = Cast<to = 1>(n) y = Div(x, f)",
    "row-number": """s = Shape(x) n = Gather(s, zero) i = Range(zero, n, one) f = Cast<to = 1>(i)
        c = Unsqueeze(f, last) y = Add(x, c)""",
    "non-zero": "i = NonZero(x) t = Transpose(i) y = Cast<to = 1>(t)",
    "unique": "y = Unique<axis = 0>(x)",
    "requantized": "q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)",
    "squeezed": "m = ReduceMax(x, last) s = Squeeze(m) y = Unsqueeze(s, last)",
    "in-a-branch": """s = Shape(x) w = Gather(s, one) odd = Equal(w, one) y = If(odd) <
        then_branch = t () => (float[N, 4] a) { a = Softmax<axis = 0>(x) },
        else_branch = e () => (float[N, 4] b) { b = Relu(x) }>""",
    "in-a-loop": """y = Loop(one, , x) <body = b (int64 i, bool c, float[N, 4] v) => (bool d, float[N, 4] w) {
        d = Identity(c) w = Softmax<axis = 0>(v) }>""",
    "stop-words": """s = Cast<to = 8>(x) c = Gather<axis = 1>(s, zero) k = StringNormalizer<stopwords = ["7"]>(c)
        f = Cast<to = 1>(k) y = Unsqueeze(f, last)""",
    "pooled-places": """u = Unsqueeze(x, last) p, i = MaxPool<kernel_shape = [1]>(u) f = Flatten(i)
        y = Cast<to = 1>(f)""",
    "imputed-by-place": """t = Transpose(x)
        i = ai.onnx.ml.Imputer<imputed_value_floats = [1.0, 2.0, 3.0], replaced_value_float = 279.0>(t)
        y = Transpose(i)""",
    "fused-attention-over-rows": """u = Unsqueeze(x, first) a = com.microsoft.MultiHeadAttention<num_heads = 1>(u, u, u)
        y = Squeeze(a, first)""",
    "fused-product-of-rows": "w = com.microsoft.FusedMatMul<transA = 1>(x, x) y = MatMul(x, w)",
    "padded-tokens": """s = Cast<to = 8>(x) c = Gather<axis = 1>(s, zero)
        t = com.microsoft.Tokenizer<mark = 0, mincharnum = 1, pad_value = "0", tokenexp = "[0-9]">(c)
        y = Cast<to = 1>(t)""",
}
APART = {
    "transposed-back": "t = Transpose(x) s = Softmax<axis = 0>(t) y = Transpose(s)",
    "folded-within": "r = Reshape(x, by_two) s = Softmax(r) y = Reshape(s, by_four)",
    "folded-across": """t = Transpose(x) f = Reshape(t, by_one) e = Exp(f) s = Shape(t) u = Reshape(e, s)
        y = Transpose(u)""",
    "loop": """y = Loop(one, , x) <body = b (int64 i, bool c, float[N, 4] v) => (bool d, float[N, 4] w) {
        d = Identity(c) w = Softmax(v) }>""",
    "fused": """p = Reshape(x, pairs) s = ReduceMax<keepdims = 0>(x, last) k = Greater(s, thousand)
        i = Cast<to = 6>(k) c = Cast<to = 6>(one) lengths = Add(i, c)
        n = com.microsoft.SkipLayerNormalization(p, p, gains) g = com.microsoft.BiasGelu(n, gains)
        a = com.microsoft.Attention<num_heads = 1>(g, weights, biases, lengths)
        m = com.microsoft.MultiHeadAttention<num_heads = 1>(g, a, a, , lengths)
        f = com.microsoft.FusedMatMul<transB = 1>(m, p) y = Flatten(f)""",
    # An output and an input that are left out both have the empty name.
    "left-out": 'd, "" = Dropout(x) y = Clip(d, "", thousand)',
    # It refuses made-up values, which are small.
    "picky": """k = Div(x, thousand) i = Cast<to = 7>(k) q = Div(one, i) f = Cast<to = 1>(q) y = Add(x, f)""",
}
CONSTANTS = """int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] last = {-1}, float thousand = {1000},
    int64[1] lowest = {-9223372036854775807}, int64[2] by_one = {-1, 1}, int64[2] by_two = {-1, 2},
    int64[2] by_three = {-1, 3}, int64[2] by_four = {-1, 4}, int64[3] pairs = {0, 2, 2}, float[2] gains = {1, 2},
    float[2, 6] weights = {1, 0, 2, 1, 0, 1, 0, 1, 1, 0, 2, 1}, float[6] biases = {0, 1, 0, 1, 0, 1}"""

TICKETS = ["Where is my parcel?", "I want a REFUND", "The app crashes, très lent 日本", ""]


def write_graphs() -> None:
    for name, text in GRAPHS.items():
        opsets = '"ai.onnx.ml": 1' if name == "unsorted-classes" else '"": 21, "ai.onnx.ml": 1'
        if "com.microsoft" in text:
            opsets += ', "com.microsoft": 1'
        model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> {text}")
        onnx.save(model, FOLDER / f"{name}.onnx")


def write_row_graphs() -> None:
    for kind, bodies in (("mixing", MIXING), ("apart", APART)):
        (FOLDER / kind).mkdir(exist_ok=True)
        for name, body in bodies.items():
            ml = ', "ai.onnx.ml": 1' if "ai.onnx.ml" in body else ""
            header = f'<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1{ml}]>'
            model = onnx.parser.parse_model(f"{header} g (float[N, 4] x) => (float[N, ?] y) <{CONSTANTS}> {{ {body} }}")
            used = [tensor for tensor in model.graph.initializer if re.search(rf"\b{tensor.name}\b", body)]
            del model.graph.initializer[:]
            model.graph.initializer.extend(used)
            onnx.save(model, FOLDER / kind / f"{name}.onnx")


def write_multi_output() -> dict[str, object]:
    """Its two targets have 2 and 3 classes."""
    rows, species = load_iris(return_X_y=True)
    rows = rows.astype(np.float32)
    classifier = MultiOutputClassifier(LogisticRegression(max_iter=1000)).fit(rows, np.c_[species // 2, species])
    onnx.save(to_onnx(classifier, rows[:1], name="g", options={"zipmap": False}), FOLDER / "multi-output.onnx")
    return {
        "inputs": rows[::50].ravel().tolist(),
        "labels": classifier.predict(rows[::50]).ravel().tolist(),
        "probabilities": [target.ravel().tolist() for target in classifier.predict_proba(rows[::50])],
    }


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
    write_row_graphs()
    write_external()
    iris = answers("iris", load_iris().data.astype(np.float32))
    tickets = answers("tickets", np.array(TICKETS).reshape(-1, 1))
    expected = {"iris": iris, "tickets": tickets, "multiOutput": write_multi_output()}
    (FOLDER / "answers.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
