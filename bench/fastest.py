"""Races ortserve against the fastest peer at each width of weights, and against the machine's limits.

"$(.ci/python peers)" bench/fastest.py [--write] [{one,many,prompt,large}-{16,8,4}] [bandwidth-{16,8}] [machine]
"""

from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial

import chart
from contenders import served
from harness import NO_REUSE, NO_SPECULATION, SMOL, Server, Targets, exactly, interleaved, ortserve, prompts
from limits import Machine, Reading, Shape, least_seconds
from setups import LOADS, TOKENIZER, Load, finalists

ROUNDS = 3
DTYPES = {16: "auto", 8: "int8", 4: "int4"}
REACH = {
    "one": {16: 1.4, 8: 1.7, 4: 1.3},
    "many": {16: 1.5, 8: 2.0, 4: 1.5},
    "prompt": {16: 1.25, 8: 1.8, 4: 1.3},
    "large": {16: 1.4, 8: 1.7, 4: 1.3},
}


def ours(model: str, bits: int) -> AbstractContextManager[Server]:
    return ortserve(f"m={model}", f"--dtype={DTYPES[bits]}", "--device=cpu", NO_SPECULATION, NO_REUSE)


def race(load: Load, bits: int, reach: float, targets: Targets) -> None:
    rivals = finalists(bits, load)
    with ours(load.model, bits) as server, ExitStack() as stack:
        starts = [served("ortserve", nullcontext(server)), *(rival.start(load) for rival in rivals)]
        our_rate, *rates = interleaved([partial(load.rate, stack.enter_context(start)) for start in starts], ROUNDS)
        reading = Reading(server)
    their_rate = max(rates)
    winner = rivals[rates.index(their_rate)]
    floor = least_seconds(Shape(load.model), reading, bits < 16, load.clients, load.tokens_in, load.tokens_out)
    note = f" over {winner.peer} {winner.precision}; {our_rate * floor / load.tokens:.0%} of the limit"
    targets.ratio(f"{bits}-bit weights, {load.name}", our_rate, their_rate, "tokens/s", reach, note)


def bandwidth(bits: int, targets: Targets) -> None:
    load = LOADS["one"]
    with ours(SMOL, bits) as server:
        reading = Reading(server)
        step_bytes = reading.weights + (load.tokens_in + load.tokens_out // 2) * reading.cache_per_token

        def decoding() -> float:
            work = exactly(prompts(TOKENIZER, [load.tokens_in] * 2), load.tokens_out)
            report = server.bench("m", work, "--warm-up=0")
            return float(step_bytes / report["between_tokens_ms"]["p50"] * 1000)

        read, limit = interleaved([decoding, lambda: Machine.measure().bandwidth], 7)
    figure = f"{read / limit:.0%} ({read / 1e9:.1f} of {limit / 1e9:.1f} GB/s, at {step_bytes / 1e6:.0f} MB a step)"
    targets.row(f"{bits}-bit weights, 1 client's share of memory bandwidth", figure, "90%", read >= 0.9 * limit)


def machine(targets: Targets) -> None:
    limits = Machine.measure()
    figure = f"{limits.fp32 / 1e9:.0f} billion a second in fp32, {limits.int8 / 1e9:.0f} in int8"
    targets.row("The machine's operations", figure, "")


if __name__ == "__main__":
    checks = {
        f"{name}-{bits}": partial(race, LOADS[name], bits, reach)
        for name, reaches in REACH.items()
        for bits, reach in reaches.items()
    }
    checks |= {f"bandwidth-{bits}": partial(bandwidth, bits) for bits in (16, 8)}
    Targets.run("fastest", {**checks, "machine": machine}, on_write=chart.draw)
