"""The stages, and the jobs of each."""

import shutil
from dataclasses import dataclass

from .job import GIB, Job
from .models import DTYPES, LARGE, MODELS, SMALL, Model

# A stage gets its share of the time that is left, so what one saves goes to the next.
SHARES = {"compare": 5, "rows": 2, "speed": 4}
# What a worker and its server may hold on the GPU, and what the largest model takes in fp32 and bf16.
WORKER_MEMORY = 8 * GIB
LARGE_MEMORY = 56 * GIB


@dataclass(frozen=True)
class Plan:
    tiny: bool
    # Parts of the names of the models to take, or none for all.
    only: list[str]
    dtypes: list[str]

    def sized(self, model: Model) -> Model:
        return model.tiny() if self.tiny else model

    def chosen(self, *models: Model) -> list[Model]:
        return [self.sized(m) for m in models if not self.only or any(part in m.name for part in self.only)]

    def start(self) -> Job:
        return Job("start", "start.serve", SMALL.tiny())

    def jobs(self, stage: str, with_large: bool) -> list[Job]:
        if stage == "speed":
            models = self.chosen(LARGE, SMALL) if with_large else self.chosen(SMALL)
            steps = ("speed.measure", "peers.generate", "profile.record")
            jobs = [Job(stage, step, model, "bf16") for model in models for step in steps]
            # vLLM is slow to start, and its faults are not ours.
            return jobs + [Job(stage, "peers.vllm", m, "bf16", optional=True) for m in models if shutil.which("vllm")]
        return [
            Job(stage, f"{stage}.check", model, dtype)
            for dtype in DTYPES
            for model in self.chosen(*MODELS)
            if dtype in self.dtypes and (stage == "compare" or dtype in model.rows)
            if model.takes(dtype)
        ]

    def preparations(self) -> list[Job]:
        """The largest model is made and converted while the other stages run."""
        return [Job("speed", "speed.prepare", model, "bf16") for model in self.chosen(LARGE)]
