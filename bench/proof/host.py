"""Finds on the host what the server needs, and unpacks the bundle's programs."""

import json
import os
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .job import GIB, Failure

CUDA_MAJOR = 13
RUNTIME = f"libcudart.so.{CUDA_MAJOR}"
NEEDED = (RUNTIME, f"libcublas.so.{CUDA_MAJOR}", f"libcublasLt.so.{CUDA_MAJOR}", "libcudnn.so.9")
CURAND = "libcurand.so.10"
# The largest model's weights and graph, and the other models beside them.
ROOM = 52 * GIB


def cores() -> int:
    return len(os.sched_getaffinity(0))


def manifest(bundle: Path) -> dict[str, Any]:
    return dict(json.loads((bundle / "manifest.json").read_text()))


def cuda_folders() -> tuple[Path, ...]:
    """PyTorch's wheels keep CUDA 13 in nvidia/cu13/lib, and earlier versions in a folder for each library."""
    candidates = [folder for entry in sys.path if entry for folder in sorted(Path(entry).glob("nvidia/*/lib"))]
    candidates += [Path(sys.prefix, "lib"), Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "lib64")]
    found = (next((folder for folder in candidates if (folder / name).exists()), None) for name in (*NEEDED, CURAND))
    return tuple(dict.fromkeys(folder for folder in found if folder))


def stand_in_for_curand(folders: tuple[Path, ...], programs: Path) -> tuple[Path, ...]:
    """The provider links cuRAND and calls nothing in it. Newer PyTorch comes without it, so any library will do."""
    runtime = next((folder / RUNTIME for folder in folders if (folder / RUNTIME).exists()), None)
    if not runtime or any((folder / CURAND).exists() for folder in folders):
        return folders
    (programs / CURAND).symlink_to(runtime)
    return (*folders, programs)


def unloadable(folders: tuple[Path, ...]) -> list[str]:
    """The libraries that are in none of the folders, and unknown to the system's loader too."""
    folders += tuple(Path(folder) for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder)
    absent = [name for name in NEEDED if not any((folder / name).exists() for folder in folders)]
    return [name for name in absent if name not in output_of("/sbin/ldconfig", "--print-cache")]


def memory_folder() -> Path | None:
    """A folder in memory, if there is room. Writing 32 GB to a slow disk would take much of the time."""
    shared = Path("/dev/shm")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    usable = os.access(shared, os.W_OK) and shutil.disk_usage(shared).free >= ROOM and memory >= 2 * ROOM
    return shared if usable else None


def unpack(bundle: Path, programs: Path) -> None:
    if (packed_for := manifest(bundle)["machine"]) != platform.machine():
        raise Failure(f"The bundle is for {packed_for}, and this host is {platform.machine()}. Pack it on such a host.")
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda file: unpack_one(file, programs), (bundle / "programs").iterdir()))
    try:
        subprocess.run([programs / "ortserve", "version"], capture_output=True, text=True, check=True)
    except PermissionError as error:
        raise Failure(f"{programs} allows no programs to run. Name another folder with --work.") from error
    except subprocess.CalledProcessError as error:
        fix = f"This host has {' '.join(platform.libc_ver())}. Pack the bundle on a system whose glibc is no newer."
        raise Failure(f"The server does not run: {error.stderr.strip()}\n{fix}") from error


def unpack_one(file: Path, programs: Path) -> None:
    if file.suffix != ".xz":
        (programs / file.name).symlink_to(file.resolve())
        return
    try:
        import lzma
    except ImportError as error:
        raise Failure(
            f"This Python lacks lzma. Run `unxz {file.parent}/*.xz && chmod +x {file.parent}/*` first."
        ) from error
    with lzma.open(file) as packed, (programs / file.stem).open("wb") as plain:
        shutil.copyfileobj(packed, plain, 1 << 20)
    (programs / file.stem).chmod(0o755)


def output_of(*command: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return (done.stdout + done.stderr).strip()
