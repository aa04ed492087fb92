"""Scores the tasks in this folder with lm-eval's own hf backend and through a server. They must agree.

"$(.ci/python harnesses)" compare.py http://localhost:8080 distilbert/distilgpt2
"""

import math
import os
import sys
from pathlib import Path
from typing import Any

from lm_eval.evaluator import simple_evaluate
from lm_eval.tasks import TaskManager

TASKS = ["choice", "perplexity", "generation"]
WINDOW = 1024


def agree(want: Any, got: Any) -> bool:
    """Compares log-likelihoods to a part in 10,000, and texts and the flags for greedy choices exactly."""
    if isinstance(want, list | tuple):
        return len(want) == len(got) and all(map(agree, want, got))
    if isinstance(want, float):
        return math.isclose(want, got, rel_tol=1e-4, abs_tol=1e-4)
    return bool(want == got)


def evaluate(backend: str, tasks: list[str], **arguments: Any) -> Any:
    manager = TaskManager(include_path=".", include_defaults=False)
    return simple_evaluate(backend, arguments, tasks=tasks, task_manager=manager, bootstrap_iters=0)


def compare(title: str, want: Any, got: Any) -> bool:
    same = True
    for task, scores in got["results"].items():
        for metric, score in scores.items():
            if "," in metric and "stderr" not in metric:
                print(f"{title}: {task} {metric}: hf {want['results'][task][metric]:.6f}, served {score:.6f}")
                same &= agree(float(want["results"][task][metric]), float(score))
        for ours, theirs in zip(got["samples"][task], want["samples"][task], strict=True):
            if not agree(theirs["resps"], ours["resps"]):
                print(f"{title}: {task} differs on {ours['doc']}: hf {theirs['resps']}, served {ours['resps']}")
                same = False
    return same


def main(url: str, *models: str) -> bool:
    os.chdir(Path(__file__).parent)
    same, every = True, [*TASKS, "long_perplexity"]
    for model in models:
        # For the same windows: the API's backend keeps back one token for the context and one to generate.
        want = evaluate("hf", every, pretrained=model, device="cpu", dtype="float32", max_length=WINDOW - 2)
        served = {"model": model, "base_url": f"{url}/v1/completions"}
        same &= compare(f"{model}, defaults", want, evaluate("local-completions", TASKS, **served))
        batched = evaluate("local-completions", every, **served, batch_size=4, num_concurrent=2, max_length=WINDOW)
        same &= compare(f"{model}, batched", want, batched)
    return same


if __name__ == "__main__":
    sys.exit(0 if main(*sys.argv[1:]) else 1)
