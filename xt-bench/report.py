"""Turns `compare.py --json` results into the table and the chart of the manual.

Call it as `report.py CHART.svg LIMITS.txt RUN.json..`, where the text is what `xt-limits` printed on that machine.
With several runs, each figure is their geometric mean.
"""

from __future__ import annotations

import json
import math
import sys
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from limits import Limits

ROW, LEFT, OCTAVE = 24, 250, 110


def fastest_peer(row: dict[str, Any]) -> str:
    peers: dict[str, float] = {n: ns for n, ns in row["ns"].items() if not n.startswith("xt") and n not in row["wrong"]}
    return min(peers, key=lambda name: peers[name])


def our_time(row: dict[str, Any]) -> float:
    ours: list[float] = [ns for name, ns in row["ns"].items() if name.startswith("xt")]
    return min(ours)


def chart(ratios: dict[str, float]) -> str:
    """Bars on a logarithmic scale, which start at the fastest peer's speed."""
    height = ROW * (len(ratios) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="660" height="{height}" font-family="sans-serif" font-size="13">',
        f'<rect width="660" height="{height}" fill="white"/>',
        '<text x="10" y="20" font-weight="bold">Speed of xt, as a multiple of the fastest peer on each workload</text>',
    ]
    for at, (group, ratio) in enumerate(ratios.items()):
        y, length = ROW * (at + 1.5), OCTAVE * math.log2(ratio)
        colour = "#2b6cb0" if ratio >= 1 else "#c05621"
        parts += [
            f'<text x="10" y="{y + 13}">{group}</text>',
            f'<rect x="{LEFT + min(length, 0):.0f}" y="{y}" width="{abs(length):.0f}" height="17" fill="{colour}"/>',
            f'<text x="{LEFT + max(length, 0) + 6:.0f}" y="{y + 13}">{ratio:.2f}x</text>',
        ]
    parts.append(f'<path d="M{LEFT} {ROW * 1.3:.0f}V{height - 8}" stroke="black"/></svg>')
    return "\n".join(parts) + "\n"


def main() -> None:
    limits = Limits.parse(Path(sys.argv[2]).read_text())
    runs = [json.loads(Path(path).read_text()) for path in sys.argv[3:]]
    groups: dict[str, list[tuple[float, float, str]]] = {}
    for rows in zip(*runs, strict=True):
        best, eager = (geometric_mean(row[key] for row in rows) for key in ("vs_best", "vs_eager"))
        peers = [fastest_peer(row) for row in rows]
        share = geometric_mean(limits.least_ns(row) / our_time(row) for row in rows)
        text = f"`{rows[0]['name']}` {best:.2f} ({max(sorted(peers), key=peers.count)}; {share:.0%})"
        groups.setdefault(rows[0]["group"], []).append((best, eager, text))
    ratios = {group: geometric_mean(entry[0] for entry in entries) for group, entries in groups.items()}
    print("| group | fastest peer | eager peers | each workload (its fastest peer; xt's share of the limit) |")
    print("| --- | --- | --- | --- |")
    for group, entries in groups.items():
        eager = geometric_mean(entry[1] for entry in entries)
        print(f"| {group} | {ratios[group]:.2f}x | {eager:.2f}x | {', '.join(entry[2] for entry in entries)} |")
    every = [entry for entries in groups.values() for entry in entries]
    best, eager = (geometric_mean(values) for values in ([e[0] for e in every], [e[1] for e in every]))
    print(f"| all {len(every)} | {best:.2f}x | {eager:.2f}x | |")
    Path(sys.argv[1]).write_text(chart(ratios))


if __name__ == "__main__":
    main()
