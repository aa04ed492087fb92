"""MLServer's gRPC stubs and codecs, against a server with --grpc-stream-format mlserver."""

import unittest

import grpc
from mlserver.codecs import NumpyCodec, StringCodec
from mlserver.grpc import dataplane_pb2, model_repository_pb2
from mlserver.grpc.converters import ModelInferRequestConverter, ModelInferResponseConverter
from mlserver.grpc.dataplane_pb2_grpc import GRPCInferenceServiceStub
from mlserver.grpc.model_repository_pb2_grpc import ModelRepositoryServiceStub
from mlserver.types import InferenceRequest, Parameters
from samples import EXTREMES, GRPC_ADDRESS, assert_same, reference


def generation(model, prompt, parameters):
    request = InferenceRequest(inputs=[StringCodec.encode_input("args", [prompt])], parameters=Parameters(**parameters))
    return ModelInferRequestConverter.from_types(request, model_name=model)


def generated_text(reply):
    outputs = {output.name: output for output in ModelInferResponseConverter.to_types(reply).outputs}
    return "".join(StringCodec.decode_output(outputs["generated_text"]))


class Stubs(unittest.TestCase):
    def setUp(self):
        self.channel = self.enterContext(grpc.insecure_channel(GRPC_ADDRESS))
        self.stub = GRPCInferenceServiceStub(self.channel)

    def test_datatypes(self):
        # MLServer has no typed contents for FP16, and joins an array of bytes into one element.
        for datatype in EXTREMES.keys() - {"FP16", "BYTES"}:
            for raw in False, True:
                with self.subTest(datatype=datatype, raw=raw):
                    request = InferenceRequest(inputs=[NumpyCodec.encode_input("INPUT0", EXTREMES[datatype])])
                    reply = self.stub.ModelInfer(
                        ModelInferRequestConverter.from_types(request, f"echo-{datatype.lower()}", use_raw=raw)
                    )
                    [output] = ModelInferResponseConverter.to_types(reply).outputs
                    assert_same(NumpyCodec.decode_output(output), EXTREMES[datatype])

    def test_fraction_in_a_reply_is_text(self):
        request = InferenceRequest(inputs=[NumpyCodec.encode_input("INPUT0", EXTREMES["FP32"])])
        reply = self.stub.ModelInfer(ModelInferRequestConverter.from_types(request, "scored"))
        self.assertEqual("0.4", ModelInferResponseConverter.to_types(reply).outputs[0].parameters.score)

    def test_metadata(self):
        metadata = self.stub.ModelMetadata(dataplane_pb2.ModelMetadataRequest(name="iris"))
        self.assertEqual([-1, 4], metadata.inputs[0].shape)

    def test_generation_and_trailers(self):
        prompts, parameters, expected = reference("gpt2")
        reply, call = self.stub.ModelInfer.with_call(generation("gpt2", prompts[0], parameters))
        self.assertEqual(expected[0], generated_text(reply))
        trailers = dict(call.trailing_metadata())
        self.assertEqual((reply.id, "gpt2"), (trailers["ce-requestid"], trailers["ce-modelid"]))

    def test_stream(self):
        prompts, parameters, expected = reference("llama")
        replies = list(self.stub.ModelStreamInfer(iter([generation("llama", prompts[0], parameters)])))
        self.assertGreater(len(replies), 1)
        self.assertEqual(expected[0], "".join(map(generated_text, replies)))

    def test_stream_error(self):
        with self.assertRaises(grpc.RpcError) as raised:
            list(self.stub.ModelStreamInfer(iter([generation("absent", "text", {})])))
        self.assertEqual(grpc.StatusCode.NOT_FOUND, raised.exception.code())

    def test_both_repository_services(self):
        def ready(stub, messages):
            return {model.name for model in stub.RepositoryIndex(messages.RepositoryIndexRequest(ready=True)).models}

        for stub, messages in (
            (self.stub, dataplane_pb2),
            (ModelRepositoryServiceStub(self.channel), model_repository_pb2),
        ):
            stub.RepositoryModelUnload(messages.RepositoryModelUnloadRequest(model_name="iris"))
            self.assertNotIn("iris", ready(stub, messages))
            stub.RepositoryModelLoad(messages.RepositoryModelLoadRequest(model_name="iris"))
            self.assertIn("iris", ready(stub, messages))


if __name__ == "__main__":
    unittest.main()
