"""Stores what the reference libraries make of real models, for the binary's integration tests.

"$(.ci/python transformers-4)" runtimes/huggingface/testdata/encoders/make_real.py
"$(.ci/python reference)" runtimes/huggingface/testdata/encoders/make_real.py
"""

from pathlib import Path

import cases

REAL = Path(__file__).parent / "real"

MODELS = {
    "intfloat/e5-small-v2": [cases.sentence_embeddings, cases.feature_extraction],
    "sentence-transformers/all-MiniLM-L6-v2": [cases.sentence_embeddings, cases.feature_extraction],
    "cross-encoder/ms-marco-MiniLM-L6-v2": [cases.text_ranking],
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": [cases.text_classification],
    "dslim/bert-base-NER": [cases.token_classification],
    "distilbert/distilbert-base-cased-distilled-squad": [cases.question_answering],
    "google-bert/bert-base-uncased": [cases.fill_mask],
    "FacebookAI/roberta-base": [cases.fill_mask],
    "FacebookAI/xlm-roberta-base": [cases.fill_mask],
    "facebook/bart-large-mnli": [cases.zero_shot_classification],
    "sentence-transformers/all-mpnet-base-v2": [cases.sentence_embeddings],
    "answerdotai/ModernBERT-base": [cases.fill_mask, cases.sentence_embeddings],
    "HuggingFaceTB/SmolLM2-135M-Instruct": [cases.sentence_embeddings],
}


def main() -> None:
    REAL.mkdir(exist_ok=True)
    for model, tasks in MODELS.items():
        cases.write(REAL / f"{Path(model).name}.json", [case for task in tasks for case in task(model)])


if __name__ == "__main__":
    main()
