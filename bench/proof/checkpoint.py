"""Makes a model's folder, with random weights."""

import fcntl
import gc
import json
import re
import shutil
from pathlib import Path
from typing import Any

import torch
import transformers

from . import words
from .job import Setup
from .models import Model

QUERIES = re.compile(r"(q_proj|q_norm|query|q_lin|Attention\.q)\.weight$")
# The layers whose output is added to the residual stream.
BRANCH_ENDS = re.compile(
    r"(o_proj|down_proj|c_proj|output\.dense|out_lin|lin2|out_proj|fc2|pwconv2|w2|\.o|\.wo)(\.weight)?$"
)


def dtype_argument(dtype: torch.dtype) -> dict[str, torch.dtype]:
    renamed = tuple(map(int, transformers.__version__.split(".")[:2])) >= (4, 56)
    return {"dtype" if renamed else "torch_dtype": dtype}


def folder_of(setup: Setup, model: Model) -> Path:
    """The first job that asks makes it, and others wait."""
    folder = setup.models / f"{model.name}-{model.vocabulary}-{model.edge}"
    with Path(f"{folder}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            partial = Path(f"{folder}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            write(model, partial, setup.reference_device)
            partial.rename(folder)
            gc.collect()
            torch.cuda.empty_cache()
    return folder


def write(model: Model, folder: Path, device: str) -> None:
    architecture = getattr(transformers, model.architecture)
    config = model.config | words.IDS
    config |= {"model_type": architecture.config_class.model_type, "architectures": [model.architecture]}
    text = json.dumps(config | {"torch_dtype": "bfloat16"})
    torch.manual_seed(0)
    # bf16 values are fp16 and fp32 values too, so every float dtype reads the same weights.
    with torch.device(device), torch.no_grad():
        network = architecture._from_config(
            architecture.config_class.from_dict(json.loads(text)), **dtype_argument(torch.bfloat16)
        )
        randomize(network)
    network.save_pretrained(folder, max_shard_size="4GB")
    # What the host's transformers would add to these may be unknown to the server, which would refuse it.
    (folder / "generation_config.json").unlink(missing_ok=True)
    (folder / "config.json").write_text(text)
    if model.vocabulary:
        words.write_tokenizer(model, folder)
    if model.hears:
        # The last token is the one timestamp, so a transcript is one segment of plain words.
        generation: dict[str, Any] = {
            "no_timestamps_token_id": model.vocabulary - 2,
            "suppress_tokens": list(words.SPECIAL),
        }
        generation["is_multilingual"] = False
        (folder / "generation_config.json").write_text(json.dumps(generation))
        (folder / "preprocessor_config.json").write_text(json.dumps({"feature_size": config["num_mel_bins"]}))
    if model.edge:
        # It leaves the proof's images at their size, and puts their values between -1 and 1.
        processor = {"image_processor_type": "ViTImageProcessor", "size": {"height": model.edge, "width": model.edge}}
        (folder / "preprocessor_config.json").write_text(json.dumps(processor))


def randomize(network: Any) -> None:
    """A new model's weights are so small that it attends to all alike and finds every token as likely.

    With these, attention picks out a few tokens, logits spread by about 2, and every weight shows in the answer.
    Yet rounding does not snowball from layer to layer.
    """
    config = network.config
    is_t5 = config.model_type == "t5"
    # transformers' Conv1D and Embedding have their inputs first.
    by_column = {id(m.weight) for m in network.modules() if type(m).__name__ == "Conv1D"}
    tables = {id(m.weight) for m in network.modules() if isinstance(m, torch.nn.Embedding)}
    head = network.get_output_embeddings()
    if head is not None:
        tables.add(id(head.weight))
    for name, weight in network.named_parameters():
        if weight.dim() <= 1:
            weight.normal_(1.0 if name.endswith(("weight", "lambda1", "layer_scale_parameter")) else 0.0, 0.1)
        elif weight.dim() == 4 or "encoder.conv" in name:
            weight.normal_(0, weight[0].numel() ** -0.5)
        elif id(weight) in tables:
            # The original T5 divides its logits by the root of its width.
            scales_down = is_t5 and config.feed_forward_proj == "relu"
            weight.normal_(0, 0.4 if scales_down else 2 * weight.shape[1] ** -0.5)
        else:
            weight.normal_(0, weight.shape[0 if id(weight) in by_column else -1] ** -0.5)
        if QUERIES.search(name):
            # T5 does not scale its attention scores.
            weight.mul_(1.5 * config.d_kv**-0.5 if is_t5 else 1.5)
        if name.endswith("A_log"):
            # A head then remembers some tens of tokens.
            weight.sub_(3)
        if BRANCH_ENDS.search(name):
            weight.mul_(0.5)
