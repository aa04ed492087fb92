"""Writes files with torch.save, and the values that torch reads back from them.

"$(.ci/python reference)" runtimes/internal/build/weights/testdata/make_torch.py
"""

import json
from pathlib import Path

import torch

HERE = Path(__file__).parent


def main() -> None:
    torch.manual_seed(0)
    storage = torch.randn(2, 3, 4)
    layer = torch.nn.Linear(3, 2)
    # A module's own dictionary is an OrderedDict with a _metadata attribute.
    state = layer.state_dict()
    state.update(
        whole=storage,
        tied=storage,
        offset=storage[1],
        permuted=storage.permute(2, 0, 1),
        stepped=storage[:, 1:, ::2],
        expanded=storage[0, 0].expand(2, 4),
        scalar=storage[1, 2, 3],
        empty=storage[:0],
        f16=storage.half()[1].T,
        bf16=storage.bfloat16(),
        parameter=layer.weight,
        position_ids=torch.arange(300).expand(1, -1),
        mask=torch.ones(2, dtype=torch.bool),
    )
    torch.save(state, HERE / "views.bin")
    torch.save(state, HERE / "protocol4.bin", pickle_protocol=4)
    torch.save(layer.state_dict(), HERE / "legacy.bin", _use_new_zipfile_serialization=False)
    torch.save(layer, HERE / "module.bin")

    expected = {
        name: {"shape": list(tensor.shape), "values": tensor.float().flatten().tolist()}
        for name, tensor in torch.load(HERE / "views.bin").items()
        if tensor.is_floating_point()
    }
    (HERE / "views.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
