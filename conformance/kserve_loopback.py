"""Keeps the servers that are built on KServe's ModelServer on loopback."""

from typing import Any

import grpc
import uvicorn


def listen_on_loopback() -> None:
    """ModelServer has no setting for its address, and would listen on every interface."""
    configure, make_server = uvicorn.Config, grpc.aio.server

    def make_loopback_server(*args: Any, **kwargs: Any) -> Any:
        server = make_server(*args, **kwargs)
        add_port = server.add_insecure_port
        server.add_insecure_port = lambda address: add_port(address.replace("[::]", "127.0.0.1"))
        return server

    uvicorn.Config = lambda *args, **kwargs: configure(*args, **kwargs | {"host": "127.0.0.1"})
    grpc.aio.server = make_loopback_server
