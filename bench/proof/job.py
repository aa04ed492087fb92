"""What the first process and its workers say to each other."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from .models import Model

GIB = 1 << 30


@dataclass(frozen=True)
class Setup:
    """What holds for a whole run."""

    bundle: Path
    programs: Path
    # For weights and converted graphs.
    models: Path
    logs: Path
    device: str
    reference_device: str
    tiny: bool
    # Folders with NVIDIA's libraries, for the server.
    cuda_libraries: tuple[Path, ...]

    @property
    def on_gpu(self) -> bool:
        return self.device == "cuda"


@dataclass(frozen=True)
class Job:
    stage: str
    # A worker calls this "module.function" with the setup and the job, and passes on the results that it yields.
    function: str
    model: Model | None = None
    dtype: str = "auto"
    # Whether the proof can pass if this job fails.
    optional: bool = False

    @property
    def subject(self) -> str:
        return f"{self.model.name} {self.dtype}" if self.model else "host"

    @property
    def name(self) -> str:
        """It names the job's logs."""
        return f"{self.function} {self.subject}".replace(" ", ".")


@dataclass(frozen=True)
class Result:
    check: str
    status: Literal["pass", "FAIL", "note"]
    detail: str
    figures: dict[str, Any] = field(default_factory=dict)


def verdict(check: str, passed: bool, detail: str) -> Result:
    return Result(check, "pass" if passed else "FAIL", detail)


class Failure(Exception):
    """Ends a job, for a reason that needs no traceback."""
