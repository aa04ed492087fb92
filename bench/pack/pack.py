"""Writes the bundle that proves ortserve on a GPU host with no network, Go or compiler."""

import argparse
import hashlib
import json
import lzma
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import provider

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
LIMIT = 50 << 20
PROVIDER = "libonnxruntime_providers_cuda.so"
CAPABILITIES = (75, 80, 86, 89, 90, 120)
# The proof's gRPC client.
PACKAGES = ("h2", "hpack", "hyperframe", "protobuf")


def build_server(binary: Path) -> None:
    subprocess.check_call(["go", "build", "-trimpath", "-ldflags=-s -w", "-o", binary, "./cmd/ortserve"], cwd=ROOT)


def fetch_libraries(server: Path) -> list[Path]:
    """The server knows the version, and checks each file against its checksum. It pulls nothing without a model."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("ORTSERVE_")}
    cache = CACHE / "ortserve"
    pull = [str(server), "pull", "--device=cuda", f"--cache-dir={cache}", "--log-level=warn", "examples/models/iris"]
    subprocess.check_call(pull, cwd=ROOT, env=variables, stdout=subprocess.DEVNULL)
    (version,) = re.findall(r'\bVersion = "(.+)"', (ROOT / "runtimes/internal/ort/library/builds.go").read_text())
    (folder,) = cache.glob(f"onnxruntime/{version}-*-cuda")
    return sorted(folder.iterdir())


def compressed(program: bytes) -> bytes:
    return lzma.compress(program, filters=[{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": 6}])


def compressed_provider(published: bytes, capability: int) -> bytes:
    """An xz file may be several streams, so the halves are compressed side by side."""
    library = memoryview(provider.slim(published, capability))
    middle = (len(published) + len(library)) // 2
    # A higher preset takes several times as long, and saves little.
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 3, "dict_size": 64 << 20}]
    with ThreadPoolExecutor() as threads:
        return b"".join(
            threads.map(lambda half: lzma.compress(half, filters=filters), (library[:middle], library[middle:]))
        )


def packed_library(library: Path, capability: int) -> Path:
    """It takes minutes, so the result is kept until the library or this code changes."""
    published = library.read_bytes()
    digest = hashlib.sha256(published)
    digest.update((HERE / "provider.py").read_bytes())
    folder = Path(os.environ.get("ORTSERVE_TOOLS_DIR", CACHE / "ortserve-tools")) / "gpu-libraries"
    kept = folder / f"{library.name}.{capability}.{digest.hexdigest()[:16]}.xz"
    if not kept.exists():
        print(f"Compressing {library.name}, once", flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        partial = kept.with_suffix(f".{os.getpid()}")
        partial.write_bytes(
            compressed_provider(published, capability) if library.name == PROVIDER else compressed(published)
        )
        partial.replace(kept)
    return kept


def write_programs(folder: Path, capability: int | None) -> None:
    """With no capability, the bundle is for this machine alone, and links to the published libraries."""
    folder.mkdir()
    server = folder / "ortserve"
    build_server(server)
    libraries = fetch_libraries(server)
    if not capability:
        for library in libraries:
            (folder / library.name).symlink_to(library)
        return
    with ThreadPoolExecutor() as threads:
        kept = threads.map(lambda library: packed_library(library, capability), libraries)
        server.with_suffix(".xz").write_bytes(compressed(server.read_bytes()))
        server.unlink()
        for library, file in zip(libraries, kept, strict=True):
            shutil.copyfile(file, folder / f"{library.name}.xz")


def write_packages(archive: Path) -> None:
    """Their compiled parts are left out, so that any Python can import them. Their licences stay."""
    with tempfile.TemporaryDirectory() as folder:
        for file in (file for package in PACKAGES for file in metadata.files(package) or []):
            if file.suffix not in (".so", ".pyc"):
                Path(folder, file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(str(file.locate()), Path(folder, file))
        shutil.make_archive(str(archive.with_suffix("")), "zip", folder)


def write_bundle(folder: Path, capability: int | None) -> None:
    commit = subprocess.run(["git", "describe", "--always", "--dirty"], cwd=ROOT, capture_output=True, text=True)
    manifest = {"commit": commit.stdout.strip() or "unknown", "capability": capability, "machine": platform.machine()}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    (folder / ".gitignore").write_text("*\n")
    shutil.copytree(
        HERE.parent / "proof", folder / "proof", ignore=shutil.ignore_patterns("__pycache__", ".*", "test_*")
    )
    write_packages(folder / "packages.zip")
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={ROOT / 'v2/inferencepb'}"]
    subprocess.check_call([*protoc, f"--descriptor_set_out={folder / 'inference.desc'}", "inference.proto"])
    write_programs(folder / "programs", capability)
    # It comes last, so that half a bundle cannot run.
    shutil.copy(HERE / "run", folder)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/gpu --pack", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder, or an earlier bundle")
    parser.add_argument(
        "--capability",
        type=int,
        choices=CAPABILITIES,
        default=90,
        help="the GPU's compute capability (default: 90, for an H100 or H200)",
    )
    parser.add_argument("--linked", action="store_true", help="for this machine alone: compress and slim nothing")
    options = parser.parse_args()
    folder = options.folder.resolve()
    if (folder / "manifest.json").exists() and (folder / "proof" / "plan.py").exists():
        for name in ("proof", "programs"):
            shutil.rmtree(folder / name, ignore_errors=True)
        (folder / "run").unlink(missing_ok=True)
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        parser.error(f"{folder} holds something other than a bundle")
    folder.mkdir(parents=True, exist_ok=True)
    write_bundle(folder, None if options.linked else options.capability)
    if options.linked:
        return
    size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    if size > LIMIT:
        sys.exit(f"The bundle takes {size / (1 << 20):.1f} MiB, which is over its limit of {LIMIT >> 20} MiB.")
    print(f"{folder / 'run'} is ready, in a bundle of {size / (1 << 20):.1f} MiB.")


if __name__ == "__main__":
    main()
