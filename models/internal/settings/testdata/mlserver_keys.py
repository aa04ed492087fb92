"""Prints the keys of each of MLServer's classes of settings.

"$(.ci/python mlserver)" models/internal/settings/testdata/mlserver_keys.py
"""

import ast
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import mlserver
from mlserver.settings import ModelParameters, ModelSettings, Settings
from pydantic import BaseModel


def keys_of(settings: type[BaseModel]) -> list[str]:
    return [field.serialization_alias or name for name, field in settings.model_fields.items()]


def hugging_face_keys() -> list[str]:
    """Reads the runtime's source, since to import it takes PyTorch and TensorFlow."""
    with tempfile.TemporaryDirectory() as folder:
        runtime = f"mlserver-huggingface=={mlserver.__version__}"
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", folder, runtime], check=True)
        module = ast.parse(Path(folder, "mlserver_huggingface", "settings.py").read_text())
    [settings] = [node for node in module.body if isinstance(node, ast.ClassDef) and node.name == "HuggingFaceSettings"]
    return [ast.unparse(node.target) for node in settings.body if isinstance(node, ast.AnnAssign)]


keys = {
    "server": keys_of(Settings),
    "model": keys_of(ModelSettings),
    "parameters": keys_of(ModelParameters),
    "huggingface": hugging_face_keys(),
}
print(json.dumps(keys))
