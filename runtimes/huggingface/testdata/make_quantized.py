"""Writes a tiny Llama in each quantized format, and what transformers makes of it.

"$(.ci/python quantized)" runtimes/huggingface/testdata/make_quantized.py

Codes, zero points and scales are random, and the format's own library turns them into floats.
A folder holds only the files that differ from those of tiny/llama.
"""

import json
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from gptqmodel.nn_modules.qlinear.torch import TorchLinear
from gptqmodel.quantization.awq.utils.packing_utils import dequantize_gemm
from gptqmodel.utils.model import convert_gptq_v1_to_v2_format_module
from make_variants import HERE, generation
from safetensors.torch import load_file, save_file

BASE = HERE / "tiny" / "llama"
GROUP = 16
Tensors = dict[str, torch.Tensor]


def words(*shape: int) -> torch.Tensor:
    return torch.randint(-(2**31), 2**31, shape, dtype=torch.int64).to(torch.int32)


def scales(levels: int, dtype: torch.dtype, *shape: int) -> torch.Tensor:
    return ((0.5 + torch.rand(shape)) / levels).to(dtype)


def e4m3(outputs: int, inputs: int) -> torch.Tensor:
    """Has subnormal values too."""
    return (torch.randn(outputs, inputs) * 2.0 ** torch.randint(-8, 7, (outputs, inputs))).to(torch.float8_e4m3fn)


def fp8(outputs: int, inputs: int) -> Tensors:
    return {"weight": e4m3(outputs, inputs), "weight_scale_inv": scales(64, torch.float32, outputs // 8, inputs // 16)}


def fp8_by_channel(outputs: int, inputs: int) -> Tensors:
    return {"weight": e4m3(outputs, inputs), "weight_scale": scales(64, torch.bfloat16, outputs, 1)}


def int8_by_tensor(outputs: int, inputs: int) -> Tensors:
    weight = torch.randint(-128, 128, (outputs, inputs), dtype=torch.int8)
    return {"weight": weight, "weight_scale": scales(256, torch.bfloat16, 1), "input_scale": torch.ones(1)}


def packed(bits: int, symmetric: bool, outputs: int, inputs: int) -> Tensors:
    zeros = {} if symmetric else {"weight_zero_point": words(outputs * bits // 32, inputs // GROUP)}
    return zeros | {
        "weight_packed": words(outputs, inputs * bits // 32),
        "weight_scale": scales(2**bits, torch.bfloat16, outputs, inputs // GROUP),
        "weight_shape": torch.tensor([outputs, inputs]),
    }


def by_column(bits: int, outputs: int, inputs: int) -> Tensors:
    groups = inputs // GROUP
    return {"qzeros": words(groups, outputs * bits // 32), "scales": scales(2**bits, torch.float16, groups, outputs)}


def gptq(bits: int, outputs: int, inputs: int) -> Tensors:
    order = {"g_idx": (torch.randperm(inputs) // GROUP).int(), "bias": torch.zeros(outputs, dtype=torch.float16)}
    return by_column(bits, outputs, inputs) | order | {"qweight": words(inputs * bits // 32, outputs)}


def awq(outputs: int, inputs: int) -> Tensors:
    return by_column(4, outputs, inputs) | {"qweight": words(inputs, outputs // 8)}


def floats_by_gptqmodel(config: dict[str, Any], layer: Tensors) -> torch.Tensor:
    """transformers leaves these two formats to that library, whose layers compute in 16 bits."""
    bits = config["bits"]
    if config["quant_method"] == "awq":
        return dequantize_gemm(layer["qweight"], layer["qzeros"], layer["scales"], bits, GROUP).T
    # Its constructor wants sides that 32 divides, and the tensors then replace its own.
    module = TorchLinear(bits, GROUP, sym=False, desc_act=True, in_features=64, out_features=64, bias=False)
    module.in_features, module.out_features = len(layer["g_idx"]), len(layer["bias"])
    for name in ("qweight", "qzeros", "scales", "g_idx"):
        setattr(module, name, layer[name].clone())
    if config["checkpoint_format"] == "gptq":
        convert_gptq_v1_to_v2_format_module(module, bits, torch.int32)
    return super(TorchLinear, module).dequantize_weight().T


def compressed(stored_as: str, activations: dict[str, Any] | None = None, **weights: Any) -> dict[str, Any]:
    group = {"targets": ["Linear"], "weights": weights, "input_activations": activations}
    config = {"quant_method": "compressed-tensors", "format": stored_as, "quantization_status": "compressed"}
    return config | {"config_groups": {"group_0": group}, "ignore": ["lm_head"]}


GPTQ = {"quant_method": "gptq", "group_size": GROUP, "desc_act": True, "sym": False}
FLOAT8, INT8 = {"type": "float", "num_bits": 8}, {"type": "int", "num_bits": 8}
GROUPED = partial(compressed, "pack-quantized", type="int", strategy="group", group_size=GROUP)
FORMATS: dict[str, tuple[dict[str, Any], Callable[[int, int], Tensors]]] = {
    "fp8": ({"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic", "weight_block_size": [8, 16]}, fp8),
    "awq": ({"quant_method": "awq", "bits": 4, "group_size": GROUP, "version": "gemm", "zero_point": True}, awq),
    "gptq-4": (GPTQ | {"bits": 4, "checkpoint_format": "gptq"}, partial(gptq, 4)),
    "gptq-v2-8": (GPTQ | {"bits": 8, "checkpoint_format": "gptq_v2"}, partial(gptq, 8)),
    "compressed-fp8": (
        compressed("float-quantized", FLOAT8 | {"strategy": "token", "dynamic": True}, strategy="channel", **FLOAT8),
        fp8_by_channel,
    ),
    "compressed-int8": (compressed("int-quantized", INT8, strategy="tensor", **INT8), int8_by_tensor),
    "compressed-4": (GROUPED(num_bits=4, symmetric=False), partial(packed, 4, False)),
    "compressed-8": (GROUPED(num_bits=8), partial(packed, 8, True)),
}


def write(folder: Path, config: dict[str, Any], make_layer: Callable[[int, int], Tensors]) -> None:
    weights = load_file(BASE / "model.safetensors")
    modules = [name.removesuffix(".weight") for name in sorted(weights) if name.endswith("_proj.weight")]
    layers = {module: make_layer(*weights.pop(f"{module}.weight").shape) for module in modules}
    weights |= {f"{module}.{name}": tensor for module, layer in layers.items() for name, tensor in layer.items()}
    folder.mkdir(parents=True)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    settings = json.loads((BASE / "config.json").read_text()) | {"quantization_config": config}
    (folder / "config.json").write_text(json.dumps(settings, indent=2) + "\n")

    if config["quant_method"] in ("awq", "gptq"):
        model = transformers.AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.float32)
        for module, layer in layers.items():
            model.get_submodule(module).weight.data = floats_by_gptqmodel(config, layer).float()
    else:
        with tempfile.TemporaryDirectory() as whole:
            shutil.copytree(folder, whole, dirs_exist_ok=True)
            Path(whole, "config.json").write_text(
                json.dumps(settings | {"quantization_config": config | {"dequantize": True}})
            )
            dequantized = transformers.AutoModelForCausalLM.from_pretrained(whole)
        # A model in 16 bits has rounded its RoPE tables too.
        model = transformers.AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.float32)
        model.load_state_dict(dequantized.state_dict())
    expected = {"base": "tiny/llama"} | generation(model, transformers.AutoTokenizer.from_pretrained(BASE))
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    shutil.rmtree(HERE / "quantized", ignore_errors=True)
    for name, (config, make_layer) in FORMATS.items():
        torch.manual_seed(0)
        write(HERE / "quantized" / name, config, make_layer)
