"""Times loading and saving 1 GB beside NumPy and safetensors, each in a fresh process: `files.py XT_FILES`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

PEERS = {
    "npy": ("import numpy as np", "np.load(a)", "np.save(b, x)"),
    "npz": ("import numpy as np", "dict(np.load(a))", "np.savez(b, **x)"),
    "safetensors": ("from safetensors.numpy import load_file, save_file", "load_file(a)", "save_file(x, b)"),
}
PROGRAM = "import sys; from time import perf_counter as now; {}; a, b = sys.argv[1:]; s = now(); x = {}; l = now(); {}"
BYTES = 10**9


def measured(command: list[str], source: Path, target: Path) -> list[float]:
    """The best of three runs: the seconds to load and to save, and the peak memory in GB."""
    runs = []
    for _ in range(3):
        target.unlink(missing_ok=True)
        os.sync()
        timed = ["/usr/bin/time", "-f", "%M", *command, str(source), str(target)]
        done = subprocess.run(timed, capture_output=True, text=True, check=True)
        runs.append([*map(float, done.stdout.split()), int(done.stderr) * 1024 / BYTES])
    return [min(figures) for figures in zip(*runs, strict=True)]


def main() -> None:
    data = np.random.default_rng(0).random(BYTES // 4, np.float32)
    for suffix, (imports, load, save) in PEERS.items():
        with tempfile.TemporaryDirectory() as folder:
            source, target = (Path(folder) / f"{name}.{suffix}" for name in "ab")
            parts = {f"part{at}": part for at, part in enumerate(np.split(data, 10))}
            exec(f"{imports}; {save}", {"b": source, "x": data if suffix == "npy" else parts})  # noqa: S102
            program = PROGRAM.format(imports, load, save) + "; print(l - s, now() - l)"
            peer, ours = (measured(c, source, target) for c in ([sys.executable, "-c", program], [sys.argv[1]]))
        print(f"{suffix}: load {peer[0] / ours[0]:.2f}x, save {peer[1] / ours[1]:.2f}x, peak {ours[2]:.3f} GB")


if __name__ == "__main__":
    main()
