"""Writes the MLmodel file of an ONNX model whose signature has the columns f0 to f19.

Usage: "$(.ci/python mlflow)" runtimes/onnx/testdata/mlmodel.py "$(.ci/python mlserver)"

MLflow's signatures need pandas, which it borrows from the second environment.
"""

import os
import sys
from pathlib import Path

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
sys.path += map(str, Path(sys.argv[1]).parents[1].glob("lib/*/site-packages"))

from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema

signature = ModelSignature(Schema([ColSpec("float", f"f{i}") for i in range(20)]))
model = Model(signature=signature, utc_time_created="2026-01-01 00:00:00", model_uuid=None)
model.add_flavor("onnx", data="model.onnx", providers=["CUDAExecutionProvider", "CPUExecutionProvider"])
folder = Path(__file__).parent / "mlflow"
folder.mkdir(exist_ok=True)
model.save(str(folder / "MLmodel"))
