"""Valid one-operator graphs with their inputs, from which the sweep starts."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, parser
from onnx.backend.test.case import node

DOMAINS = ("", "ai.onnx.ml")
DATATYPES = {
    "float32": "FP32", "float64": "FP64", "bool": "BOOL", "object": "BYTES",
    **{f"{sign}int{bits}": f"{sign}int{bits}".upper() for sign in ("", "u") for bits in (8, 16, 32, 64)},
}  # fmt: skip

TREE = """nodes_treeids=[0,0,0], nodes_nodeids=[0,1,2], nodes_featureids=[2,0,0], nodes_values=[0.5,0.0,0.0],
    nodes_modes=["BRANCH_LEQ","LEAF","LEAF"], nodes_truenodeids=[1,0,0], nodes_falsenodeids=[2,0,0]"""
SIX = "[1.0,2.0,3.0,4.0,5.0,6.0]"
SVM = f'kernel_type="RBF", kernel_params=[0.1,0.0,3.0], support_vectors={SIX}, coefficients=[1.0,-1.0], rho=[0.1]'
SEQUENCE = "s = SplitToSequence(x) "
# What the onnx package has no case for that takes plain tensors.
# x and rows are [2, 3], image is [1, 2, 4, 4] and i is 0.
WRITTEN = {
    "CategoryMapper": 'y = ai.onnx.ml.CategoryMapper<cats_int64s=[0], cats_strings=["a"]>(i)',
    "ConcatFromSequence": SEQUENCE + "y = ConcatFromSequence<axis=1>(s)",
    "FeatureVectorizer": "y = ai.onnx.ml.FeatureVectorizer<inputdimensions=[3,3]>(x, rows)",
    "GlobalLpPool": "y = GlobalLpPool(image)",
    "Imputer": "y = ai.onnx.ml.Imputer<imputed_value_floats=[1.0,2.0,3.0], replaced_value_float=1.0>(x)",
    "LinearClassifier": f"""l, y = ai.onnx.ml.LinearClassifier<coefficients={SIX}, intercepts=[0.0,1.0],
        classlabels_ints=[0,1]>(x)""",
    "LinearRegressor": f"y = ai.onnx.ml.LinearRegressor<coefficients={SIX}, intercepts=[0.0,1.0], targets=2>(x)",
    "MaxRoiPool": "y = MaxRoiPool<pooled_shape=[2,2]>(image, boxes)",
    "Mish": "y = Mish(x)",
    "Multinomial": "y = Multinomial(x)",
    "Normalizer": 'y = ai.onnx.ml.Normalizer<norm="L2">(x)',
    "OneHotEncoder": "y = ai.onnx.ml.OneHotEncoder<cats_int64s=[0,1]>(x)",
    "Optional": "o = Optional(x) y = OptionalGetElement(o)",
    "RandomNormal": "r = RandomNormal<shape=[3]>() y = Add(r, x)",
    "RandomNormalLike": "y = RandomNormalLike(x)",
    "RandomUniform": "r = RandomUniform<shape=[3]>() y = Add(r, x)",
    "RandomUniformLike": "y = RandomUniformLike(x)",
    "SVMClassifier": f"l, y = ai.onnx.ml.SVMClassifier<{SVM}, vectors_per_class=[1,1], classlabels_ints=[0,1]>(x)",
    "SVMRegressor": f"y = ai.onnx.ml.SVMRegressor<{SVM}, n_supports=2>(x)",
    "Scaler": "y = ai.onnx.ml.Scaler<offset=[1.0,2.0,3.0], scale=[1.0,2.0,3.0]>(x)",
    "SequenceAt": SEQUENCE + "y = SequenceAt(s, i)",
    "SequenceConstruct": "s = SequenceConstruct(x, rows) y = ConcatFromSequence<axis=0>(s)",
    "SequenceEmpty": "e = SequenceEmpty() s = SequenceInsert(e, x, i) y = SequenceAt(s, i)",
    "SequenceErase": SEQUENCE + "e = SequenceErase(s, i) y = SequenceLength(e)",
    "SequenceInsert": SEQUENCE + "e = SequenceInsert(s, x, i) y = SequenceLength(e)",
    "SequenceLength": SEQUENCE + "y = SequenceLength(s)",
    "SequenceMap": SEQUENCE
    + "m = SequenceMap<body = g (float[] a) => (float[] b) { b = Neg(a) }>(s) y = SequenceAt(m, i)",
    "TreeEnsembleClassifier": f"""l, y = ai.onnx.ml.TreeEnsembleClassifier<{TREE}, class_treeids=[0,0],
        class_nodeids=[1,2], class_ids=[0,1], class_weights=[1.0,1.0], classlabels_int64s=[0,1]>(x)""",
    "TreeEnsembleRegressor": f"""y = ai.onnx.ml.TreeEnsembleRegressor<{TREE}, target_treeids=[0,0],
        target_nodeids=[1,2], target_ids=[0,0], target_weights=[1.0,2.0], n_targets=1>(x)""",
    "ZipMap": "z = ai.onnx.ml.ZipMap<classlabels_int64s=[0,1,2]>(x) y = Identity(x)",
    "Constant": "c = Constant<value_float=1.0>() y = Add(c, x)",
}
# No operator makes a map (ZipMap makes a sequence of them, which none takes apart), so these need one as an input.
TAKE_MAPS = {"CastMap": "CastMap", "DictVectorizer": "DictVectorizer<int64_vocabulary=[0,1]>"}
HEADER = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]>'


@dataclass
class Graph:
    name: str
    model: onnx.ModelProto
    inputs: dict[str, np.ndarray]


def operators() -> set[str]:
    return {schema.name for schema in onnx.defs.get_all_schemas() if schema.domain in DOMAINS}


def written(name: str, body: str) -> Graph:
    known: dict[str, Any] = {
        "x": np.ones((2, 3), np.float32),
        "image": np.ones((1, 2, 4, 4), np.float32),
        "rows": np.ones((2, 3), np.float32),
        "boxes": np.array([[0, 0, 0, 3, 3]], np.float32),
        "i": np.array(0),
    }
    model = parser.parse_model(f"{HEADER} g () => (y) {{ {body} }}")
    inputs = {key: value for key, value in known.items() if any(key in n.input for n in model.graph.node)}
    for key, value in inputs.items():
        model.graph.input.append(helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(value.dtype), None))
    element = {"CategoryMapper": "STRING", "Multinomial": "INT32"}.get(
        name, "INT64" if "SequenceLength" in body else "FLOAT"
    )
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", getattr(onnx.TensorProto, element), None))
    return Graph(name, model, inputs)


def candidates() -> Iterator[tuple[str, Graph]]:
    for name, body in WRITTEN.items():
        yield name, written(name, body)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = node.collect_testcases(None)
    for case in cases:
        graph = case.model.graph
        if len(graph.node) != 1 or graph.node[0].domain not in DOMAINS or "expanded" in case.name:
            continue
        values = [onnx.numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in case.data_sets[0][0]]
        if not values or not all(isinstance(v, np.ndarray | np.generic) for v in values):
            continue
        arrays = [np.asarray(v, object if v.dtype.kind == "U" else None) for v in values]
        # The server leaves out an output of a type that the protocol lacks, and a graph needs one.
        element = graph.output[0].type.tensor_type.elem_type
        if element and helper.tensor_dtype_to_np_dtype(element).name not in [*DATATYPES, "float16", "bfloat16"]:
            continue
        if all(a.dtype.name in DATATYPES and a.size <= 5000 for a in arrays):
            yield (
                graph.node[0].op_type,
                Graph(case.name, case.model, {i.name: a for i, a in zip(graph.input, arrays, strict=True)}),
            )


def loads(model: onnx.ModelProto) -> bool:
    """Lets any shape reach the operator, and lowers its version until it has a kernel."""
    for value in [*model.graph.input, *model.graph.output]:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    model.ir_version = min(model.ir_version, 11)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    newest = model.opset_import[0].version
    while model.opset_import[0].version > 0:
        try:
            onnxruntime.InferenceSession(model.SerializeToString(), options)
        except Exception:  # The library's errors have no narrower base.
            model.opset_import[0].version -= 1
        else:
            return True
    model.opset_import[0].version = newest
    return False


def by_operator() -> tuple[dict[str, list[Graph]], dict[str, Graph]]:
    """One graph for each way to call an operator: by its attributes, and its inputs' types and ranks.

    Second comes a graph for each operator that no caller can reach, since it has no kernel or takes a map.
    """
    onnxruntime.set_default_logger_severity(4)
    found: dict[str, dict[str, Graph]] = {}
    unreachable = {
        name: Graph(
            name,
            parser.parse_model(f"{HEADER} g (map(int64, float) x) => (float[] y) {{ y = ai.onnx.ml.{call}(x) }}"),
            {},
        )
        for name, call in TAKE_MAPS.items()
    }
    for operator, graph in candidates():
        first = graph.model.graph.node[0]
        way = repr(
            [
                [(a.name, a.s) for a in first.attribute],
                len(first.output),
                [(k, v.dtype, v.ndim) for k, v in graph.inputs.items()],
            ]
        )
        if way in found.get(operator, {}):
            continue
        if loads(graph.model):
            found.setdefault(operator, {})[way] = graph
        else:
            unreachable.setdefault(operator, graph)
    return (
        {operator: list(ways.values()) for operator, ways in sorted(found.items())},
        {operator: graph for operator, graph in sorted(unreachable.items()) if operator not in found},
    )
