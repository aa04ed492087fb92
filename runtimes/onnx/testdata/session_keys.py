"""Prints the attributes that mlserver_onnx's session_options can set, for TestEverySessionOptionHasAFate."""

import json
import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

members = vars(onnxruntime.SessionOptions)
print(json.dumps({"session_options": [name for name, member in members.items() if isinstance(member, property)]}))
