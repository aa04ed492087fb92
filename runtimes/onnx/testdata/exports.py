"""Exports ordinary models as their own tools do, all of which must batch.

Usage: "$(.ci/python reference)" runtimes/onnx/testdata/exports.py FOLDER
"""

import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from skl2onnx import to_onnx
from sklearn import cluster, decomposition, ensemble, linear_model, naive_bayes, neighbors, neural_network, svm
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.mixture import GaussianMixture
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline

FOLDER = Path(sys.argv[1])


def export_scikit_learn() -> None:
    def export(name: str, model: Any, rows: Any, targets: Any) -> None:
        (FOLDER / f"{name}.onnx").write_bytes(to_onnx(model.fit(rows, targets), rows[:1]).SerializeToString())

    x, y = load_iris(return_X_y=True)
    x = x.astype(np.float32)
    linear = linear_model.LogisticRegression
    for model in (
        ensemble.AdaBoostClassifier(n_estimators=3),
        ensemble.BaggingClassifier(n_estimators=3),
        ensemble.ExtraTreesRegressor(3),
        ensemble.GradientBoostingClassifier(n_estimators=3),
        ensemble.StackingClassifier([("a", linear()), ("b", naive_bayes.GaussianNB())]),
        ensemble.VotingClassifier([("a", linear()), ("b", linear(C=2))], voting="soft", flatten_transform=False),
        linear_model.Ridge(),
        linear_model.SGDClassifier(loss="log_loss"),
        naive_bayes.MultinomialNB(),
        neighbors.KNeighborsClassifier(),
        neighbors.KNeighborsRegressor(),
        neural_network.MLPClassifier((4,), max_iter=5),
        svm.SVC(),
        svm.SVR(),
        cluster.KMeans(3),
        CalibratedClassifierCV(linear()),
        GaussianMixture(2),
        LinearDiscriminantAnalysis(),
        OneVsRestClassifier(linear()),
    ):
        export(type(model).__name__, model, x, y)
    export("MultiOutputRegressor", MultiOutputRegressor(linear_model.Ridge()), x, x[:, :2])
    steps = (SimpleImputer(), pre.StandardScaler(), pre.PolynomialFeatures(), decomposition.PCA(3), pre.Normalizer())
    export("pipeline", make_pipeline(*steps, linear()), x, y)

    columns = make_column_transformer((pre.MinMaxScaler(), [0]), (pre.OneHotEncoder(handle_unknown="ignore"), [1]))
    export("columns", make_pipeline(columns, linear()), x.round(), y)
    texts = np.array(["an old mill", "the new bridge stood", "text"])
    for vectorizer in (CountVectorizer(), TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)):
        export(type(vectorizer).__name__, make_pipeline(vectorizer, linear()), texts, [0, 1, 2])


class Named(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """Passes inputs by name, and keeps the first output."""

    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def export_torch() -> None:
    def export(name: str, model: torch.nn.Module, inputs: dict[str, torch.Tensor], axes: dict[int, str]) -> None:
        torch.onnx.export(
            model.eval(),
            tuple(inputs.values()),
            FOLDER / f"{name}.onnx",
            input_names=list(inputs),
            output_names=["y"],
            dynamic_axes={**dict.fromkeys(inputs, axes), "y": {0: "batch"}},
            dynamo=False,
        )

    ids, image = torch.tensor([[5, 6, 7], [8, 9, 0]]), torch.ones(2, 3, 32, 32)
    text = {"input_ids": ids, "attention_mask": (ids > 0).long()}
    tiny = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    for family, inputs, options in (
        ("bert", text, tiny | {"vocab_size": 20}),
        ("roberta", text, tiny | {"vocab_size": 20}),
        ("llama", text, tiny | {"vocab_size": 20, "num_key_value_heads": 1, "use_cache": False}),
        ("vit", {"pixel_values": image}, tiny | {"image_size": 32}),
        ("resnet", {"pixel_values": image}, {"embedding_size": 4, "hidden_sizes": [4, 8], "depths": [1, 1]}),
    ):
        model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(family, **options))
        export(
            family, Named(model, list(inputs)), inputs, {0: "batch", 1: "length"} if inputs is text else {0: "batch"}
        )

    steps = {"input": torch.ones(2, 3, 8)}
    export(
        "lstm",
        Named(torch.nn.LSTM(8, 4, 2, batch_first=True, bidirectional=True), ["input"]),
        steps,
        {0: "batch", 1: "length"},
    )
    layer = torch.nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
    export("encoder-layer", torch.nn.Sequential(layer), steps, {0: "batch"})


warnings.simplefilter("ignore")
export_scikit_learn()
export_torch()
