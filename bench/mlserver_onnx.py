"""The custom runtime with which MLServer serves an ONNX file in the benchmark."""

import numpy as np
import onnxruntime
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceRequest, InferenceResponse, MetadataTensor


class Runtime(MLModel):  # type: ignore[misc]
    async def load(self) -> bool:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(self.settings.parameters.uri, options)
        matrix = self.session.get_inputs()[0]
        self.inputs = [MetadataTensor(name=matrix.name, datatype="FP32", shape=[-1, matrix.shape[1]])]
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        labels, maps = self.session.run(
            None, {tensor.name: NumpyCodec.decode_input(tensor) for tensor in payload.inputs}
        )
        probabilities = np.array([list(row.values()) for row in maps], dtype=np.float32)
        outputs = [NumpyCodec.encode_output("label", labels), NumpyCodec.encode_output("probability", probabilities)]
        return InferenceResponse(model_name=self.name, outputs=outputs)
