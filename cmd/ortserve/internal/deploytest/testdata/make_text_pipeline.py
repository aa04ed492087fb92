"""Exports a text pipeline with skl2onnx's defaults, which need a locale, beside scikit-learn's answers.

Usage: "$(.ci/python reference)" cmd/ortserve/internal/deploytest/testdata/make_text_pipeline.py
"""

import json
from pathlib import Path

from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

TOPICS = {"where is my parcel": "shipping", "refund my money": "billing", "the app crashes": "technical"}
TEXTS = ["A PARCEL FROM 東京", "Refund, please", "My APP"]

folder = Path(__file__).parent / "text-pipeline"
folder.mkdir(exist_ok=True)
pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(C=20)).fit(list(TOPICS), list(TOPICS.values()))
graph = to_onnx(pipeline, name="topics", initial_types=[("text", StringTensorType([None, 1]))])
(folder / "model.onnx").write_bytes(graph.SerializeToString())
(folder / "expected.json").write_text(json.dumps({"texts": TEXTS, "labels": pipeline.predict(TEXTS).tolist()}) + "\n")
