"""Saves the weights of some tiny checkpoints again, as pytorch_model*.bin, which transformers 5 cannot write.

"$(.ci/python transformers-4)" runtimes/huggingface/testdata/make_pickled.py
"""

import shutil
from pathlib import Path

import transformers

HERE = Path(__file__).parent
CHECKPOINTS = {
    "tiny/llama": (transformers.AutoModelForCausalLM, "1MB"),
    "tiny/llama2-linear": (transformers.AutoModelForCausalLM, "30KB"),
    "seq2seq/t5": (transformers.AutoModelForSeq2SeqLM, "1MB"),
    "seq2seq/bart": (transformers.AutoModelForSeq2SeqLM, "1MB"),
    "encoders/tiny/bert-masks": (transformers.AutoModelForMaskedLM, "1MB"),
}


def main() -> None:
    shutil.rmtree(HERE / "pickled", ignore_errors=True)
    for name, (loader, largest_shard) in CHECKPOINTS.items():
        folder = HERE / "pickled" / Path(name).name
        model = loader.from_pretrained(HERE / name, dtype="auto")
        model.save_pretrained(folder, safe_serialization=False, max_shard_size=largest_shard)
        for config in folder.glob("*config.json"):
            config.unlink()


if __name__ == "__main__":
    main()
