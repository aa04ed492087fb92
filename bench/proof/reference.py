"""transformers' answers: in fp32, which is taken for the truth, in a narrower dtype, and with a planted fault."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch
import transformers

from .checkpoint import dtype_argument, folder_of
from .job import Failure, Setup
from .models import LARGE, Model

FLOATS = {"bf16": torch.bfloat16, "fp16": torch.float16}
BITS = {"int8": 8, "int4": 4}
BLOCK = 32
FIRST_ATTENTION = re.compile(
    r"^\D*\.0\..*(o_proj|attn\.(c_proj|o|Wo)|attention\.output\.dense|out_lin|out_proj|Attention\.o"
    r"|layer\.1\.convolution|pwconv2)$"
)

torch.set_grad_enabled(False)
torch.set_float32_matmul_precision("highest")
torch.backends.cudnn.allow_tf32 = False
if hasattr(torch.backends.cuda, "enable_cudnn_sdp"):
    # It compiles a plan for each new length, which would slow transformers unfairly.
    torch.backends.cuda.enable_cudnn_sdp(False)


class Reference:
    def __init__(self, setup: Setup, model: Model) -> None:
        self.model, self.folder, self.device = model, folder_of(setup, model), setup.reference_device
        # On the CPU, the server bounds the levels of int8 so that sums fit 16 bits, and rounds activations too.
        self.most_bits = 8 if setup.on_gpu else 7

    def load(self, dtype: torch.dtype, attention: str = "eager") -> Any:
        architecture = getattr(transformers, self.model.architecture)
        network = architecture.from_pretrained(self.folder, attn_implementation=attention, **dtype_argument(dtype))
        return network.to(self.device).eval()

    @cached_property
    def exact(self) -> Any:
        # Widening on the device spares the host a large copy, but would leave constants such as Gemma's scale rounded.
        return self.load(torch.bfloat16 if self.model.name == LARGE.name else torch.float32).float()

    def rounded(self, dtype: str) -> Iterator[Any]:
        """Yields the model in a dtype of the server's. Integers are rounded to the nearest, a block at a time."""
        if dtype in FLOATS:
            yield self.load(FLOATS[dtype])
            return
        # All of an encoder's few scores may err the same way, so one rounding says little of the next.
        for widening in (1.0,) if self.model.generates else (1.0, 1.03, 1.06, 1.09):
            network = self.load(torch.bfloat16 if self.model.overflows_fp16 else torch.float16)
            for module in network.modules():
                bits = min(8 if module is network.get_output_embeddings() else BITS[dtype], self.most_bits)
                if isinstance(module, torch.nn.Linear) or (isinstance(module, torch.nn.Conv2d) and module.groups == 1):
                    module.weight = torch.nn.Parameter(quantized(module.weight, bits, widening))
                elif type(module).__name__ == "Conv1D":
                    module.weight = torch.nn.Parameter(quantized(module.weight.T, bits, widening).T)
                elif type(module).__name__.endswith("Experts"):
                    for stacked in module.parameters(recurse=False):
                        stacked.data = quantized(stacked.data, bits, widening)
            yield network

    @contextmanager
    def faulty(self) -> Iterator[Any]:
        """The exact model, with half of its first layer's attention heads lost, or half of a convolution's input."""

        def lose_half(_: Any, inputs: tuple[torch.Tensor]) -> tuple[torch.Tensor]:
            heads = inputs[0].clone()
            heads[..., : heads.shape[-1] // 2] = 0
            return (heads,)

        layers = [module for name, module in self.exact.named_modules() if FIRST_ATTENTION.search(name)]
        if not layers:
            raise Failure(f"FIRST_ATTENTION names no layer of {self.model.architecture}.")
        hooks = [layer.register_forward_pre_hook(lose_half) for layer in layers]
        try:
            yield self.exact
        finally:
            for hook in hooks:
                hook.remove()


def quantized(weight: torch.Tensor, bits: int, widening: float) -> torch.Tensor:
    blocks = weight.float().reshape(-1, BLOCK)
    step = blocks.abs().amax(1, keepdim=True).clamp_min(1e-12) * widening / (2 ** (bits - 1) - 1)
    return ((blocks / step).round() * step).reshape(weight.shape).to(weight.dtype)
