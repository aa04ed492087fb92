"""Calls the tasks that read images, and works out the same values with transformers."""

import base64
import random
import struct
from typing import Any

import torch

from .models import Model
from .server import Server
from .tasks import Scores
from .words import PAD, draw, framed, text_of

IMAGES = 5
TEXT_LENGTHS = (1, 9, 31, 60)


def picture(model: Model, seed: str) -> torch.Tensor:
    """[3, edge, edge] bytes, of noise over broad patches, so that pooling does not make all pictures alike."""
    generator = torch.Generator().manual_seed(random.Random(seed).getrandbits(32))
    broad = torch.nn.functional.interpolate(torch.rand(1, 3, 3, 3, generator=generator), model.edge)[0]
    return (190 * broad + 65 * torch.rand(broad.shape, generator=generator)).to(torch.uint8)


def bitmap(pixels: torch.Tensor) -> str:
    """A BMP file in base64, since the host may have no Pillow. An edge is a multiple of 4, so lines need no padding."""
    edge, data = pixels.shape[-1], bytes(pixels.flip(0, 1).permute(1, 2, 0).flatten().tolist())
    header = struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + len(data), 54, 40, edge, edge, 1, 24)
    return base64.b64encode(header + data).decode()


def perceive(server: Server, protocol: str, model: Model) -> list[Scores]:
    pictures = torch.stack([picture(model, f"{protocol} {i}") for i in range(IMAGES)])
    files = {"inputs": list(map(bitmap, pictures))}

    def pixels(network: Any) -> torch.Tensor:
        return (pictures / 127.5 - 1).to(network.device, network.dtype)

    if model.task == "image-classification":
        ids = model.config["label2id"]
        reply = server.infer(protocol, files, {"top_k": len(ids), "function_to_apply": "none"}, "label", "score")
        chosen = torch.tensor([ids[label] for label in reply["label"]]).reshape(IMAGES, -1)
        return [Scores(reply["score"], lambda network: network(pixels(network)).logits.cpu().gather(1, chosen))]
    vectors = server.infer(protocol, files, {"pool": True}, "embedding")["embedding"]
    if "text_config" not in model.config:
        return [Scores(vectors, lambda network: network(pixels(network)).pooler_output)]

    texts = [draw(model, length, protocol) for length in TEXT_LENGTHS]
    captions = server.infer(protocol, {"text_inputs": list(map(text_of, texts))}, {}, "embedding")["embedding"]

    def read(network: Any) -> torch.Tensor:
        # SigLIP attends to its padding, and CLIP's tokens do not see what follows them.
        context = network.config.text_config.max_position_embeddings
        ids = [(*framed(text), *[PAD] * (context - len(framed(text)))) for text in texts]
        return pooled(network.get_text_features(torch.tensor(ids, device=network.device)))

    return [
        Scores(vectors, lambda network: pooled(network.get_image_features(pixels(network)))),
        Scores(captions, read),
    ]


def pooled(features: Any) -> Any:
    """transformers 4 gives the vectors themselves."""
    return getattr(features, "pooler_output", features)
