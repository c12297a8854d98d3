"""The least time that a workload could take on a machine, from what it must move and multiply."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


def demands(name: str, inputs: list[Any], results: list[Any], torch_call: Callable[[], Any] | None) -> dict[str, Any]:
    """The bytes of the arrays that a workload reads and writes, and the operations of its products."""
    from torch.utils.flop_counter import FlopCounterMode  # here, so that drawing a report needs no PyTorch

    given, written = (sum(array.nbytes for array in arrays) for arrays in (inputs, results))
    # These read only the picked rows, and only a shape.
    read = {"take_rows": written, "uniform": 0, "he_normal": 0}.get(name, given)
    with FlopCounterMode(display=False) as counter:
        if torch_call:
            torch_call()
    return {"bytes": read + written, "flops": counter.get_total_flops(), "dtype": str(inputs[0].dtype)}


@dataclass
class Limits:
    """Rates on all threads, in bytes or operations a nanosecond."""

    bandwidths: dict[int, float]  # by the bytes of the working set
    peaks: dict[str, float]  # by dtype

    @staticmethod
    def parse(text: str) -> Limits:
        """Reads what `xt-limits` prints."""
        limits, threads = Limits({}, {}), int(text.split()[2])
        for kib, rate in re.findall(r"(\d+) KiB a thread +\S+ +(\S+)", text):
            size = threads * int(kib) << 10
            limits.bandwidths[size] = max(float(rate), limits.bandwidths.get(size, 0))
        for dtype, rate in re.findall(r"^(float\d+), \S+ +\S+ +(\S+)", text, re.MULTILINE):
            limits.peaks[dtype] = max(float(rate), limits.peaks.get(dtype, 0))
        return limits

    def least_ns(self, row: dict[str, Any]) -> float:
        """A working set counts as the largest measured one that it fills, which is no slower."""
        size = max((size for size in self.bandwidths if size <= row["bytes"]), default=min(self.bandwidths))
        moving: float = row["bytes"] / self.bandwidths[size]
        multiplying: float = row["flops"] / self.peaks[row["dtype"]] if row["flops"] else 0.0
        return max(moving, multiplying)
