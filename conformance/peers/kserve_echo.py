"""The echo models in a KServe ModelServer. It takes KServe's own flags, --http_port and --grpc_port."""

from typing import Any

import kserve
from echo_models import MODELS
from kserve.errors import InvalidInput
from kserve.utils.numpy_codec import from_np_dtype
from kserve.utils.utils import generate_uuid
from kserve_loopback import listen_on_loopback


class Echo(kserve.Model):  # type: ignore[misc]
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.signature = MODELS[name]
        self.ready = True

    async def get_input_types(self) -> list[dict[str, Any]]:
        return self.signature.describe(["INPUT0"])

    async def get_output_types(self) -> list[dict[str, Any]]:
        return self.signature.describe(list(self.signature.outputs))

    def predict(self, payload: kserve.InferRequest, headers: dict[str, str] | None = None) -> kserve.InferResponse:
        requested = [output.name for output in payload.request_outputs or []]
        if complaint := self.signature.complaint(payload.inputs, requested):
            raise InvalidInput(complaint)
        outputs = []
        for name, array in self.signature.run(payload.inputs[0].as_numpy(), requested).items():
            # The same two steps as KServe's own runtimes take, in get_predict_response.
            outputs.append(kserve.InferOutput(name, list(array.shape), from_np_dtype(array.dtype)))
            # Without binary_data, KServe takes BYTES for UTF-8 even over gRPC.
            is_grpc_bytes = payload.from_grpc and self.signature.datatype == "BYTES"
            outputs[-1].set_data_from_numpy(array, binary_data=payload.use_binary_outputs or is_grpc_bytes)
        return kserve.InferResponse(
            response_id=payload.id or generate_uuid(),
            model_name=self.name,
            infer_outputs=outputs,
            use_binary_outputs=payload.use_binary_outputs,
            requested_outputs=payload.request_outputs,
        )


class Repository(kserve.ModelRepository):  # type: ignore[misc]
    def load(self, name: str) -> bool:
        if name in MODELS:
            self.update(Echo(name))
        return name in MODELS


if __name__ == "__main__":
    listen_on_loopback()
    kserve.ModelServer(registered_models=Repository()).start([Echo(name) for name in MODELS])
