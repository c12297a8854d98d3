"""Times each operation of xt and its gradient beside NumPy and PyTorch, and prints the worst ratios first.

SWEEP.md describes the cases and the method.
"""

from __future__ import annotations

import os

# Some machines pin OpenBLAS to an old kernel, which would flatter xt.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import argparse
import gc
import json
import math
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sweep_cases import Case, Operand, cases_of
from sweep_free import free_cases
from sweep_operations import OPERATIONS

PEERS = ("torch", "numpy")
FLOOR = 0.7
SAMPLES, RUN, SLOW = 16, 1e-4, 0.05  # as in xt-sweep/case.rs
BATCH_CASES, BATCH_ELEMENTS = 400, 100_000_000
PAUSE = 0.1  # seconds for a side's threads to stop spinning
TOLERANCES = {"float64": 1e-7, "float32": 2e-3, "float16": 3e-2, "bfloat16": 1e-1}

Digest = tuple[list[int], list[float]]  # a result's shape, and its mean magnitude followed by some elements
Record = dict[str, Any]  # one side's `ns`, `digests` and `tolerance`, or its `error`
Row = dict[str, Any]  # a case's record for each side, and its `ratio` if it has one


class Xt:
    """The process that runs xt's side, and makes the operands of all sides."""

    def __init__(self, binary: Path, folder: Path) -> None:
        self.process = subprocess.Popen([binary, "--serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.file = folder / "operand.npy"
        self.memories: dict[str, np.ndarray] = {}

    def ask(self, request: str) -> str:
        assert self.process.stdin and self.process.stdout
        print(request, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip() or sys.exit(f"xt-sweep stopped at: {request}")

    def memory(self, dtype: str, operand: Operand, slot: int) -> np.ndarray:
        if (key := f"{dtype} {operand} {slot}") not in self.memories:
            if (reply := self.ask(f"save {key} {self.file}")) != "done":
                sys.exit(f"cannot make {key}: {reply}")
            self.memories[key] = np.load(self.file)
            self.file.unlink()
        return self.memories[key]

    def clear(self) -> None:
        self.ask("clear")
        self.memories.clear()

    def measure(self, case: Case, seconds: float) -> Record:
        if (reply := self.ask(f"time {case} {seconds}")).startswith("error"):
            return {"error": reply.removeprefix("error ")}
        ns, *digests = reply.replace("inf", "Infinity").split(";")
        return {"ns": float(ns), "digests": [[json.loads(part) for part in text.split("|")] for text in digests]}


def viewed(memory: Any, operand: Operand, xp: Any) -> Any:
    match operand.layout:
        case "transposed":
            return memory.T
        case "swapped":
            return memory.swapaxes(-1, -2)
        case "stepped":
            return memory[..., ::2]
        case "broadcast" | "column":
            return xp.broadcast_to(memory, operand.shape)
    return memory


def listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, (list, tuple)) else [results]


def cotangent(result: torch.Tensor) -> torch.Tensor:
    flat = (torch.arange(1, 14) / 16).to(result.dtype).repeat(result.numel() // 13 + 1)
    return flat[: result.numel()].reshape(result.shape)


def has_repeats(result: Any) -> bool:
    strides = result.stride() if isinstance(result, torch.Tensor) else getattr(result, "strides", ())
    return any(stride == 0 and size > 1 for stride, size in zip(strides, np.shape(result)))


def expanded(call: Callable[[], Any]) -> list[Any]:
    copy: dict[bool, Callable[[Any], Any]] = {True: torch.Tensor.contiguous, False: np.ascontiguousarray}
    return [copy[torch.is_tensor(result)](result) if has_repeats(result) else result for result in listed(call())]


def digest(result: Any) -> Digest:
    values = result.detach().double().numpy() if torch.is_tensor(result) else np.asarray(result, dtype=np.float64)
    if values.size == 0:
        return list(values.shape), []
    samples = values.flat[np.arange(SAMPLES) * 2_654_435_761 % values.size]
    return list(values.shape), [float(np.abs(values).mean()), *samples.tolist()]


def peer_call(case: Case, peer: str, xt: Xt) -> Callable[[], Any] | None:
    operation = OPERATIONS[case.operation]
    is_hopeless = operation.product and (case.dtype, case.size) == ("float16", "large")
    function = getattr(operation, peer)
    if function is None or peer == "numpy" and (case.is_gradient or case.dtype == "bfloat16" or is_hopeless):
        return None
    tensors = []
    for slot, operand in enumerate(case.operands):
        memory: Any = xt.memory(case.dtype, operand, slot)
        if slot == 0 and "assign" in case.operation:
            memory = memory.copy()
        if peer == "torch":
            # The copy has the alignment that PyTorch gives its own tensors.
            dtype = torch.bfloat16 if case.dtype == "bfloat16" else None
            memory = torch.from_numpy(memory).to(dtype=dtype, copy=True)
        tensors.append(viewed(memory, operand, torch if peer == "torch" else np))
    forward = partial(function, *tensors, *case.integers)
    if not case.is_gradient:
        return forward
    variables = [tensor.requires_grad_() for tensor in tensors if tensor.is_floating_point()]
    cotangents = [cotangent(result) for result in listed(forward())]
    return lambda: torch.autograd.grad(forward(), variables, cotangents)


def least_seconds(call: Callable[[], Any], seconds: float) -> float:
    start, least, calls, runs = time.perf_counter(), math.inf, 1, 0
    while (runs < 3 and (runs == 0 or least <= SLOW)) or time.perf_counter() - start < seconds:
        run = time.perf_counter()
        for _ in range(calls):
            call()
        least = min(least, (time.perf_counter() - run) / calls)
        calls, runs = max(1, int(RUN / least)), runs + 1
    return least


def measure_peer(case: Case, peer: str, xt: Xt, seconds: float) -> Record:
    try:
        if (call := peer_call(case, peer, xt)) is None:
            return {"error": "no twin"}
        start = time.perf_counter()
        results = listed(call())
        once = time.perf_counter() - start
    except (RuntimeError, TypeError, ValueError) as error:
        return {"error": str(error).partition("\n")[0]}
    if (case.is_gradient or not OPERATIONS[case.operation].view) and any(map(has_repeats, results)):
        call = partial(expanded, call)
    dtypes = [case.dtype, *(str(getattr(result, "dtype", "")).removeprefix("torch.") for result in results)]
    record = {"digests": list(map(digest, results)), "tolerance": max(TOLERANCES.get(name, 0) for name in dtypes)}
    del results
    # In a smaller case, a slow first call is a library starting up.
    return record | {"ns": 1e9 * (once if once > SLOW and case.size == "large" else least_seconds(call, seconds))}


def agrees(case: Case, own: Record, peer: Record) -> bool:
    """Whether the results have the same shapes and, as far as they are determined, close values."""
    operation = OPERATIONS[case.operation]
    if [shape for shape, _ in own["digests"]] != [shape for shape, _ in peer["digests"]]:
        return False
    may_tie = case.dtype != "float64" or case.layout == "broadcast" or case.arguments.startswith("equal")
    if operation.ties and may_tie and (case.is_gradient or case.operation.startswith("arg")):
        return True
    for (shape, got), (_, wanted) in zip(own["digests"], peer["digests"]):
        if operation.drawn:
            if math.prod(shape) > 5000 and not math.isclose(got[0], wanted[0], rel_tol=0.15):
                return False
        # PyTorch adds some long float16 rows in float16, which overflows.
        elif got and not (case.dtype == "float16" and math.isfinite(got[0]) and not math.isfinite(wanted[0])):
            # From uint8, xt makes float32 where NumPy makes float64.
            is_narrower = case.dtype == "uint8" and peer["tolerance"] > 0
            tolerance = max(peer["tolerance"], TOLERANCES["float32"] if is_narrower else 1e-12)
            # Results that cancel to near zero keep the rounding of their terms, which are near 1.
            scale = max(np.nan_to_num(wanted[0], posinf=0), 0.01)
            if not np.allclose(got, wanted, tolerance, tolerance * scale, equal_nan=True):
                return False
    return True


def judged(case: Case, row: Row) -> Row:
    """Adds the ratio to the faster peer, and the peers whose answers differ. The digests of xt are not kept."""
    timed = [peer for peer in PEERS if "ns" in row[peer]]
    if timed and "ns" in row["xt"]:
        row["faster"] = min(timed, key=lambda peer: row[peer]["ns"])
        row["ratio"] = row[row["faster"]]["ns"] / row["xt"]["ns"]
        row["differing"] = [peer for peer in timed if not agrees(case, row["xt"], row[peer])]
        row["wrong"] = row["differing"] == timed
    if not row.get("differing"):
        row["xt"].pop("digests", None)
    return row


def batches(cases: list[Case]) -> Iterator[list[Case]]:
    """Runs of cases whose operands fit in memory together. Cases that share operands are neighbours."""
    batch: list[Case] = []
    sizes: dict[tuple[str, Operand, int], int] = {}
    for case in sorted(cases, key=lambda case: (case.size, case.dtype, case.operands)):
        batch.append(case)
        sizes |= {(case.dtype, operand, slot): math.prod(operand.shape) for slot, operand in enumerate(case.operands)}
        if len(batch) == BATCH_CASES or sum(sizes.values()) > BATCH_ELEMENTS:
            yield batch
            batch, sizes = [], {}
    if batch:
        yield batch


def sweep(cases: list[Case], xt: Xt, saved: dict[str, Row], seconds: float, rows: dict[str, Row]) -> None:
    """Adds a row for each case. Within a batch one side runs all its cases before the next side starts."""
    start = time.perf_counter()
    for batch in batches(cases):
        records = {case: {peer: saved[str(case)][peer] for peer in PEERS} for case in batch if str(case) in saved}
        if fresh := [case for case in batch if case not in records]:
            for case in fresh:
                for slot, operand in enumerate(case.operands):
                    xt.memory(case.dtype, operand, slot)
            for peer in PEERS:
                time.sleep(PAUSE)
                for case in fresh:
                    records.setdefault(case, {})[peer] = measure_peer(case, peer, xt, seconds)
            time.sleep(PAUSE)
        rows |= {str(case): judged(case, records[case] | {"xt": xt.measure(case, seconds)}) for case in batch}
        xt.clear()
        gc.collect()
        print(f"{len(rows)} of {len(cases)} cases, {time.perf_counter() - start:.0f} s", file=sys.stderr)


def duration(ns: float) -> str:
    scale, unit = (1, "ns") if ns < 1e3 else (1e3, "us") if ns < 1e6 else (1e6, "ms")
    return f"{ns / scale:6.1f} {unit}"


def report(rows: dict[str, Row], top: int) -> bool:
    """Prints the results, and returns whether xt ran every case and had no wrong answer."""
    timed = sorted(((name, row) for name, row in rows.items() if "ratio" in row), key=lambda item: item[1]["ratio"])
    print(f"{'speed':>7} {'xt':>9} {'peer':>9}        case")
    for name, row in timed[:top]:
        own, peer = duration(row["xt"]["ns"]), duration(row[row["faster"]]["ns"])
        print(f"{row['ratio']:6.2f}x {own} {peer} {row['faster']}  {name}")

    kinds = defaultdict(list)
    for name, row in timed:
        case = Case(*name.split("/"))
        kinds[case.title, case.size].append(row["ratio"])
    print(f"\n{'worst':>7} {'median':>8} {'cases':>5}  kind")
    for (title, size), ratios in list(kinds.items())[:top]:
        print(f"{ratios[0]:6.2f}x {statistics.median(ratios):7.2f}x {len(ratios):5}  {title}, {size}")

    lacking = Counter(name.split("/")[0] for name, row in rows.items() if not any("ns" in row[peer] for peer in PEERS))
    odd = Counter(f"{name.split('/')[0]} ({row['differing'][0]})" for name, row in timed if is_disputed(row))
    for title, counts in (("No peer runs", lacking), ("One peer differs from xt and the other peer", odd)):
        if counts:
            print(f"\n{title}: " + ", ".join(f"{name} x{count}" for name, count in sorted(counts.items())))
    faults = [f"FAILED {name}: {row['xt']['error']}" for name, row in rows.items() if "error" in row["xt"]]
    faults += [f"DIFFERS {name}" for name, row in timed if row["wrong"]]
    print("", *faults, sep="\n")
    if ratios := [row["ratio"] for _, row in timed]:
        below = sum(ratio < FLOOR for ratio in ratios)
        print(f"{len(ratios)} cases: median {statistics.median(ratios):.2f}x, least {ratios[0]:.2f}x, ", end="")
        print(f"{below} ({below / len(ratios):.1%}) below {FLOOR}x")
    return not faults


def is_disputed(row: Row) -> bool:
    return bool(row["differing"]) and not row["wrong"]


def chosen(options: argparse.Namespace) -> list[Case]:
    if options.below:
        limit, rows = float(options.below[0]), json.loads(Path(options.below[1]).read_text())
        cases = [Case(*name.split("/")) for name, row in rows.items() if row.get("ratio", math.inf) < limit]
    elif options.free is not None:
        cases = list(free_cases(options.free))
    else:
        sample = None if options.all else options.sample
        cases = [case for operation in OPERATIONS.values() for case in cases_of(operation, options.vary, sample)]
    return [case for case in cases if re.search(options.only, str(case))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--xt", type=Path, default=Path(__file__).parent.parent / "target/release/xt-sweep", help="the binary")
    add("--all", action="store_true", help="run the full product of the factors")
    add("--sample", type=int, default=0, metavar="SEED", help="pick another covering sample")
    add("--vary", type=int, metavar="SEED", help="move the sizes off their round defaults")
    add("--free", type=int, metavar="SEED", help="run cases with random shapes")
    add("--only", default="", metavar="REGEX", help="keep the cases whose names match")
    add("--below", nargs=2, metavar=("RATIO", "FILE"), help="run the cases that a saved run had below a ratio")
    add("--reuse", type=Path, metavar="FILE", help="take the peers' times and answers from a saved run")
    add("--json", type=Path, metavar="FILE", help="save the results")
    add("--seconds", type=float, default=0.003, help="the least time for one side of a case")
    add("--top", type=int, default=60, help="how many cases and kinds to print")
    add("--list", action="store_true", help="print the cases' names, and run nothing")
    options = parser.parse_args()
    if not (cases := chosen(options)):
        sys.exit("no case is chosen")
    if options.list:
        print(*cases, sep="\n")
        return
    if not options.xt.is_file():
        sys.exit(f"{options.xt} is missing; run `cargo build --release -p xt-bench --bin xt-sweep`")
    saved = json.loads(options.reuse.read_text()) if options.reuse else {}
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    gc.freeze()
    gc.disable()
    rows: dict[str, Row] = {}
    with tempfile.TemporaryDirectory() as folder:
        xt = Xt(options.xt, Path(folder))
        try:
            with xt.process:
                sweep(cases, xt, saved, options.seconds, rows)
        finally:  # a run that is cut short keeps the batches that it finished
            if options.json:
                options.json.write_text(json.dumps(rows))
            is_sound = report(rows, options.top)
    sys.exit(0 if is_sound else 1)


if __name__ == "__main__":
    main()
