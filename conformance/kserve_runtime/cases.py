"""An InferenceService's arguments, and the requests to compare under each."""

from dataclasses import dataclass

from launch import ROOT

TINY = ROOT / "runtimes/huggingface/testdata/encoders/tiny"


@dataclass
class Case:
    # A folder under TINY, or a Hub id.
    model: str
    options: str
    requests: list[list[str]]

    @property
    def name(self) -> str:
        return f"{self.model} {self.options}".strip()

    def arguments(self, http_port: int, grpc_port: int) -> list[str]:
        source = f"--model_id={self.model}" if "/" in self.model else f"--model_dir={TINY / self.model}"
        ports = [f"--http_port={http_port}", f"--grpc_port={grpc_port}"]
        # The server would otherwise compute in fp16 for the tiny models, which are stored so.
        usual = ["--model_name=model", "--backend=huggingface", "--dtype=float32"]
        return [*usual, source, *ports, *self.options.split()]


MILL = "The old Mill stood by the river."
TEXTS = [[MILL, "Rain!", "Ann went to Paris, and the café was shut."], [MILL * 40]]
# Texts of one length, since the server's predictions for padding are not ours.
TAGGED = [["Ann saw the Mill.", "Ann saw the Mill!"], ["Café Paris"]]
MASKED = [["The old [MASK] stood.", "[MASK] went to the [MASK] by the river."]]
ONE_MASK = [["The old [MASK] stood."]]

STORED = [
    Case("bert-sequence", "", TEXTS),
    Case("bert-sequence", "--return_probabilities --max_model_len=8", TEXTS),
    Case("bert-sequence", "--return_raw_logits --disable_lower_case --disable_special_tokens", TEXTS),
    Case("xlm-roberta-entailment", "--return_probabilities --max_length 16", TEXTS),
    Case("bert-tokens", "--task=token_classification", TAGGED),
    Case("bert-tokens", "--return_probabilities --return_offsets_mapping", TAGGED),
    Case("roberta-tokens", "--return_raw_logits --return_offsets_mapping", TAGGED),
    Case("bert-masks", "", MASKED),
    Case("roberta-masks", "--task=fill_mask", [["The old <mask> stood.", "<mask> went to the <mask>."]]),
    Case("bert-masks", "--return_probabilities", ONE_MASK),
    Case("bert-masks", "--return_raw_logits", ONE_MASK),
    Case("sentences-mean", "--task=text_embedding", TEXTS),
    Case("sentences-first-after-prompt", "--task=text_embedding", TEXTS[:1]),
]

REAL = [
    Case("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "", TEXTS),
    Case("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "--return_probabilities", TEXTS),
    Case("dslim/bert-base-NER", "", TAGGED[1:]),
    Case("dslim/bert-base-NER", "--disable_lower_case --return_offsets_mapping", TAGGED[1:]),
    Case("google-bert/bert-base-uncased", "", MASKED),
    Case("sentence-transformers/all-MiniLM-L6-v2", "--task=text_embedding", TEXTS),
]
