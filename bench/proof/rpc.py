"""Calls ModelInfer over gRPC, with packages that are pure Python and travel in the bundle."""

import socket
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import h2.config
import h2.connection
import h2.events
from google.protobuf import descriptor_pb2, message_factory

from .job import Failure

PROTOCOL = descriptor_pb2.FileDescriptorSet.FromString((Path(__file__).parents[1] / "inference.desc").read_bytes())
MESSAGES = message_factory.GetMessages(PROTOCOL.file)
PARAMETER_FIELDS = {bool: "bool_param", int: "int64_param", float: "double_param", str: "string_param"}
FORMATS = {"FP32": "f", "INT32": "i", "INT64": "q", "BOOL": "?"}
# Each message follows a byte that says whether it is compressed, and its size.
PREFIX = struct.Struct(">?I")


def infer(
    address: str,
    model: str,
    inputs: dict[str, list[str]],
    parameters: dict[str, Any],
    outputs: list[str],
    timeout: float,
) -> dict[str, list[Any]]:
    request = MESSAGES["inference.ModelInferRequest"](model_name=model, outputs=[{"name": name} for name in outputs])
    for name, texts in inputs.items():
        request.inputs.add(name=name, datatype="BYTES", shape=[len(texts)])
        request.raw_input_contents.append(b"".join(struct.pack("<I", len(t)) + t for t in map(str.encode, texts)))
    for name, value in parameters.items():
        setattr(request.parameters[name], PARAMETER_FIELDS[type(value)], value)
    body = call(address, "/inference.GRPCInferenceService/ModelInfer", request.SerializeToString(), timeout)
    reply = MESSAGES["inference.ModelInferResponse"].FromString(body)
    tensors = zip(reply.outputs, reply.raw_output_contents, strict=True)
    return {tensor.name: elements(tensor.datatype, raw) for tensor, raw in tensors}


def elements(datatype: str, raw: bytes) -> list[Any]:
    if datatype != "BYTES":
        return [value for (value,) in struct.iter_unpack("<" + FORMATS[datatype], raw)]
    texts, at = [], 0
    while at < len(raw):
        end = at + 4 + int.from_bytes(raw[at : at + 4], "little")
        texts.append(raw[at + 4 : end].decode())
        at = end
    return texts


def call(address: str, method: str, message: bytes, timeout: float) -> bytes:
    host, port = address.split(":")
    connection = h2.connection.H2Connection(h2.config.H2Configuration(header_encoding="utf-8"))
    connection.initiate_connection()
    start = {":method": "POST", ":scheme": "http", ":path": method, ":authority": address}
    connection.send_headers(1, [*start.items(), ("content-type", "application/grpc"), ("te", "trailers")])
    unsent, body = PREFIX.pack(False, len(message)) + message, bytearray()
    headers: dict[str, str] = {}
    with socket.create_connection((host, int(port)), timeout) as wire:
        while "grpc-status" not in headers:
            while unsent and (size := min(connection.local_flow_control_window(1), connection.max_outbound_frame_size)):
                connection.send_data(1, unsent[:size], end_stream=len(unsent) <= size)
                unsent = unsent[size:]
            wire.sendall(connection.data_to_send())
            if not (received := wire.recv(1 << 16)):
                raise ConnectionError("the server closed the gRPC connection")
            for event in connection.receive_data(received):
                if isinstance(event, h2.events.DataReceived):
                    body += event.data
                    connection.acknowledge_received_data(event.flow_controlled_length, 1)
                elif isinstance(event, h2.events.ResponseReceived | h2.events.TrailersReceived):
                    headers |= dict(event.headers)
                elif isinstance(event, h2.events.StreamReset) and "grpc-status" not in headers:
                    raise ConnectionError("the server reset the gRPC stream")
    if headers["grpc-status"] != "0":
        raise Failure(f"gRPC status {headers['grpc-status']}: {unquote(headers.get('grpc-message', ''))}")
    return bytes(body[PREFIX.size :])
