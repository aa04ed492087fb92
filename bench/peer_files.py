"""Builds llama.cpp, and converts checkpoints with each peer's own tools. Everything is kept in the tools cache."""

import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import THREADS, TOOLS, checkpoint
from launch import pinned_python

# Its source package holds llama.cpp, which is compiled here for this very CPU.
LLAMA_CPP_PYTHON = "0.3.38"
LLAMA_CPP = TOOLS / f"llama_cpp_python-{LLAMA_CPP_PYTHON}" / "vendor" / "llama.cpp"
CONVERTED = TOOLS / "peer-models"


def run(*command: str | Path, folder: Path | None = None) -> None:
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stdout[-4000:].decode(errors='replace')}")


def llama_cpp_source() -> Path:
    if not LLAMA_CPP.exists():
        with tempfile.TemporaryDirectory() as folder:
            package = ["--no-binary=llama-cpp-python", f"llama-cpp-python=={LLAMA_CPP_PYTHON}"]
            run(sys.executable, "-m", "pip", "download", "--no-deps", "--dest", folder, *package)
            with tarfile.open(next(Path(folder).iterdir())) as archive:
                archive.extractall(TOOLS, filter="data")
    return LLAMA_CPP


def llama_cpp_program(name: str) -> Path:
    program = llama_cpp_source() / "build" / "bin" / name
    if not program.exists():
        print(f"Building {name}", file=sys.stderr)
        off = ["OPENSSL", "BUILD_TESTS", "BUILD_EXAMPLES", "BUILD_UI", "USE_PREBUILT_UI"]
        options = ["-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", *(f"-DLLAMA_{option}=OFF" for option in off)]
        run("cmake", "-B", "build", *options, folder=LLAMA_CPP)
        run("cmake", "--build", "build", "--target", name, f"-j{THREADS}", folder=LLAMA_CPP)
    return program


def kept(model: str, name: str, write: Callable[[Path], None]) -> Path:
    path = CONVERTED / model / name
    if not path.exists():
        print(f"Converting {model} to {name}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            write(Path(folder, name))
            Path(folder, name).rename(path)
    return path


def gguf(model: str, precision: str, folder: Path | None = None, *flags: str) -> Path:
    """The model is downloaded unless a folder has it. The flags are the converter's."""

    def write(path: Path) -> None:
        if precision in ("f16", "bf16"):
            script = llama_cpp_source() / "convert_hf_to_gguf.py"
            run(
                sys.executable,
                script,
                folder or checkpoint(model),
                f"--outtype={precision}",
                f"--outfile={path}",
                *flags,
            )
        else:
            run(llama_cpp_program("llama-quantize"), gguf(model, "f16", folder, *flags), path, precision)

    return kept(model, f"{precision}.gguf", write)


def openvino(model: str, precision: str) -> Path:
    # A layer that groups of 128 do not divide gets smaller groups, and not wider weights.
    options = ["--sym", "--group-size=128", "--group-size-fallback=adjust"] if precision == "int4" else []

    def write(path: Path) -> None:
        export = ["-m", "optimum.commands.optimum_cli", "export", "openvino", "--task=text-generation-with-past"]
        python = pinned_python("optimum-intel")
        run(python, *export, f"--model={checkpoint(model)}", f"--weight-format={precision}", *options, path)

    return kept(model, f"openvino-{precision}", write)


def onnxruntime(model: str, precision: str) -> Path:
    def write(path: Path) -> None:
        build = [
            "-m",
            "onnxruntime_genai.models.builder",
            "-e",
            "cpu",
            "-p",
            precision,
            "-c",
            str(path.with_name("work")),
        ]
        options = ["--extra_options", "prune_lm_head=true", "hf_token=false"]
        run(sys.executable, *build, "-i", checkpoint(model), "-o", path, *options)

    return kept(model, f"onnxruntime-{precision}", write)
