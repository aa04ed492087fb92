"""Runs the conformance suite on ortserve and its peers, and writes the tables of their results.

It fails if ortserve fails or skips a rule, or if the page does not explain exactly the peers' failures.
"""

import argparse
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from launch import ROOT, build, fetch, free_ports, pinned_python, running

HERE = Path(__file__).resolve().parent
CAUSES = ROOT / "conformance" / "peers" / "README.md"
RULES = ROOT / "docs" / "reference" / "conformance-rules.md"
TEXT_RULES = "generation,generate,stream.incremental,stream.joined"

Report = dict[str, Any]


@dataclass
class Ports:
    http: int
    grpc: int
    metrics: int


@dataclass
class Server:
    command: list[str]
    suite_flags: list[str] = field(default_factory=lambda: ["--stress", "--reload", "echo-fp64"])
    env: dict[str, str] = field(default_factory=dict)


def ortserve(scratch: Path, ports: Ports) -> Server:
    models = [
        ROOT / "examples/models",
        f"tiny={ROOT / 'runtimes/huggingface/testdata/tiny/llama'}",
    ]
    flags = ["--http-port", ports.http, "--grpc-port", ports.grpc, "--metrics-port", ports.metrics]
    return Server([str(part) for part in [scratch.parent / "ortserve.bin", "serve", *models, *flags]])


def mlserver_serving(python: Path, scratch: Path, ports: Ports) -> Server:
    settings = {
        "host": "127.0.0.1",
        "http_port": ports.http,
        "grpc_port": ports.grpc,
        "metrics_port": ports.metrics,
        # MLServer streams only with no worker processes.
        "parallel_workers": 0,
    }
    (scratch / "settings.json").write_text(json.dumps(settings))
    return Server([str(python.with_name("mlserver")), "start", str(scratch)], env={"PYTHONPATH": str(HERE)})


def mlserver(scratch: Path, ports: Ports) -> Server:
    python = pinned_python("mlserver")
    subprocess.check_call([python, HERE / "mlserver_echo.py", scratch])
    return mlserver_serving(python, scratch, ports)


def kserve(scratch: Path, ports: Ports) -> Server:
    flags = ["--http_port", str(ports.http), "--grpc_port", str(ports.grpc)]
    return Server([str(pinned_python("kserve-server")), str(HERE / "kserve_echo.py"), *flags])


def mlserver_huggingface(scratch: Path, ports: Ports) -> Server:
    # It needs gigabytes of PyTorch and TensorFlow, which uv links from its cache.
    environment = scratch.parent / "huggingface-environment"
    python = environment / "bin" / "python"
    subprocess.check_call(["uv", "venv", "--quiet", "--python", sys.executable, environment])
    pins = HERE / "mlserver-huggingface.txt"
    subprocess.check_call(["uv", "pip", "install", "--quiet", "--native-tls", "--python", python, "-r", pins])
    settings = {
        "name": "distilgpt2",
        "implementation": "mlserver_huggingface.HuggingFaceRuntime",
        "parameters": {"extra": {"task": "text-generation", "pretrained_model": "distilbert/distilgpt2"}},
    }
    (scratch / "model-settings.json").write_text(json.dumps(settings))
    server = mlserver_serving(python, scratch, ports)
    server.suite_flags = ["--text-model", "distilgpt2", "--rule", TEXT_RULES, "--timeout", "10m"]
    return server


SERVERS: dict[str, Callable[[Path, Ports], Server]] = {
    "ortserve": ortserve,
    "MLServer": mlserver,
    "KServe": kserve,
    "mlserver-huggingface": mlserver_huggingface,
}
MAIN_TABLE = ["ortserve", "MLServer", "KServe"]


def probe(ports: Ports, model: str) -> None:
    for path in ("health/ready", f"models/{model}/ready"):
        fetch(f"http://127.0.0.1:{ports.http}/v2/{path}")
    socket.create_connection(("127.0.0.1", ports.grpc), timeout=5).close()


def check(name: str, binary: Path, hold: bool) -> Report:
    scratch, ports = binary.parent / name, Ports(*free_ports(3))
    scratch.mkdir()
    server = SERVERS[name](scratch, ports)
    addresses = ["--http", f"http://127.0.0.1:{ports.http}", "--grpc", f"127.0.0.1:{ports.grpc}"]
    model = "echo-fp64" if name in MAIN_TABLE else "distilgpt2"
    with running(server.command, lambda: probe(ports, model), cwd=scratch, env=os.environ | server.env):
        if hold:
            print(f"{name} is serving until interrupted:", *addresses, flush=True)
            signal.pause()
        command = [str(binary), "conformance", *addresses, "--format", "json", *server.suite_flags]
        suite = subprocess.run(command, capture_output=True, text=True, check=False)
    if suite.returncode != 0 and "the server fails" not in suite.stderr:
        sys.exit(f"the suite did not finish on {name}: {suite.stderr}")
    report: Report = json.loads(suite.stdout)
    return report


def cell(result: Report) -> str:
    if result["status"] != "fail":
        return str(result["status"])
    labels = " ".join(line.split(":")[0] for line in result["detail"].splitlines())
    transports = [transport for transport in ("REST", "gRPC") if transport in labels]
    return f"**fail** ({transports[0]})" if len(transports) == 1 else "**fail**"


def table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def totals_table(reports: dict[str, Report]) -> str:
    rows = []
    for name in MAIN_TABLE:
        counts = Counter((result["level"], result["status"]) for result in reports[name]["results"])
        rows.append(
            [name if name == "ortserve" else f"{name} {reports[name]['server'].split()[-1]}"]
            + [
                " / ".join(str(counts[level, status]) for status in ("pass", "fail", "skip"))
                for level in ("required", "recommended", "extension")
            ]
        )
    return table(["Pass / fail / skip", "Required", "Recommended", "Extension"], rows)


def rules_table(reports: dict[str, Report]) -> str:
    rows = [
        [f"`{row[0]['id']}`", row[0]["level"], row[0]["text"], row[0]["source"], *map(cell, row)]
        for row in zip(*(reports[name]["results"] for name in MAIN_TABLE), strict=True)
    ]
    return table(["Rule", "Level", "What it tests", "Source", *MAIN_TABLE], rows)


def text_table(report: Report) -> str:
    return table(["Rule", "Result"], [[f"`{result['id']}`", cell(result)] for result in report["results"]])


def replace_block(page: str, name: str, content: str) -> str:
    start, end = f"<!-- {name}: written by conformance/peers/run -->\n", f"<!-- end {name} -->"
    return page[: page.index(start) + len(start)] + content + page[page.index(end) :]


def problems(name: str, report: Report, page: str) -> Iterator[str]:
    results = {result["id"]: result for result in report["results"]}
    if name == "ortserve":
        # A pass has a detail only when part of it was skipped.
        yield from (f"ortserve, {rule}: {r['status']}: {r['detail']}" for rule, r in results.items() if "detail" in r)
        return
    # The causes end at the next heading or generated table.
    section = re.split(r"\n(?:#|<!--)", page.partition(f"### Why {name} fails\n")[2])[0]
    first_cells = " ".join(re.findall(r"^\|([^|]*)\|", section, flags=re.MULTILINE))
    explained = set(re.findall(r"`([^`]+)`", first_cells))
    failed = {rule for rule, result in results.items() if result["status"] == "fail"}
    yield from (f"{name} fails {r}, and the page gives no cause: {results[r]['detail']}" for r in failed - explained)
    yield from (f"{name} does not fail {rule}, but the page says so" for rule in explained - failed)


def main() -> None:
    parser = argparse.ArgumentParser(prog="conformance/peers/run", description=__doc__)
    parser.add_argument("servers", nargs="*", help=f"any of {', '.join(SERVERS)} (default: the first three)")
    parser.add_argument("--check", action="store_true", help="fail if a page is out of date, and do not write it")
    parser.add_argument("--reports", type=Path, metavar="DIR", help="keep each server's JSON report here")
    parser.add_argument("--hold", action="store_true", help="only start the first server named, to try it by hand")
    args = parser.parse_args()
    if unknown := set(args.servers) - set(SERVERS):
        parser.error(f"no server is called {min(unknown)}: use {', '.join(SERVERS)}")

    reports: dict[str, Report] = {}
    with tempfile.TemporaryDirectory(prefix="ortserve-peers-") as scratch:
        binary = build(Path(scratch) / "ortserve.bin")
        for name in args.servers or MAIN_TABLE:
            reports[name] = check(name, binary, args.hold)
            counts = Counter(result["status"] for result in reports[name]["results"])
            print(f"{name}: {counts['pass']} passed, {counts['fail']} failed, {counts['skip']} skipped", flush=True)
            if args.reports:
                args.reports.mkdir(parents=True, exist_ok=True)
                (args.reports / f"{name}.json").write_text(json.dumps(reports[name], indent=2))

    pages = {path: path.read_text() for path in (RULES, CAUSES)}
    if all(name in reports for name in MAIN_TABLE):
        pages[RULES] = replace_block(pages[RULES], "totals", totals_table(reports))
        pages[RULES] = replace_block(pages[RULES], "rules", rules_table(reports))
    if "mlserver-huggingface" in reports:
        pages[CAUSES] = replace_block(pages[CAUSES], "text", text_table(reports["mlserver-huggingface"]))
    found = sorted(problem for name, report in reports.items() for problem in problems(name, report, pages[CAUSES]))
    for path, page in pages.items():
        if not args.check:
            path.write_text(page)
        elif page != path.read_text():
            found.append(f"{path.relative_to(ROOT)} is out of date: run conformance/peers/run")
    if found:
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main()
