"""Rewrites config.pbtxt as Triton's own schema reads it.

Run with "$(.ci/python tritonclient)". The tests check that both files give the same settings.
"""

from pathlib import Path

from google.protobuf import text_format  # type: ignore[import-untyped, unused-ignore]
from tritonclient.grpc import model_config_pb2

here = Path(__file__).parent
config = text_format.Parse((here / "config.pbtxt").read_text("utf-8"), model_config_pb2.ModelConfig())
(here / "canonical.pbtxt").write_text(text_format.MessageToString(config), "utf-8")
