"""The echo models as an MLServer runtime. Run as a script, it writes their settings under a folder."""

import json
import sys
from pathlib import Path

from echo_models import MODELS
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.errors import InferenceError
from mlserver.types import InferenceRequest, InferenceResponse, ResponseOutput


class Echo(MLModel):  # type: ignore[misc]
    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        signature = MODELS[self.name]
        requested = [output.name for output in payload.outputs or []]
        if complaint := signature.complaint(payload.inputs, requested):
            raise InferenceError(complaint)
        [tensor] = payload.inputs
        if tensor.datatype == "BYTES":
            # MLServer's codecs turn BYTES into a flat list, which would lose the shape.
            outputs = [ResponseOutput(name="OUTPUT0", datatype="BYTES", shape=tensor.shape, data=tensor.data)]
        else:
            arrays = signature.run(NumpyCodec.decode_input(tensor), requested)
            outputs = [NumpyCodec.encode_output(name, array) for name, array in arrays.items()]
        return InferenceResponse(model_name=self.name, model_version=self.version, outputs=outputs)


def write_settings(repository: Path) -> None:
    for name, signature in MODELS.items():
        settings = {
            "name": name,
            "implementation": "mlserver_echo.Echo",
            "versions": ["1"],
            "parameters": {"version": "1"},
            "inputs": signature.describe(["INPUT0"]),
            "outputs": signature.describe(list(signature.outputs)),
        }
        (repository / name).mkdir(parents=True)
        (repository / name / "model-settings.json").write_text(json.dumps(settings))


if __name__ == "__main__":
    write_settings(Path(sys.argv[1]))
