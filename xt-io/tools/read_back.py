"""Check that NumPy and safetensors read the files that xt wrote. The test `python_reads_what_xt_writes` runs this.

Usage: python read_back.py EXPECTED_JSON

The JSON maps the name of each file beside it to its `tensors` by name, and to its `metadata` if it has any.
"""

import json
import sys
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (gives NumPy a bfloat16)
import numpy as np
from safetensors import safe_open


def read(path: Path) -> tuple[dict[str, np.ndarray], dict[str, str] | None]:
    if path.suffix == ".npy":
        return {"arr_0": np.load(path)}, None
    if path.suffix == ".npz":
        with np.load(path) as archive:
            return dict(archive), None
    with safe_open(path, framework="numpy") as file:
        names = file.keys()
        return {name: file.get_tensor(name) for name in names}, file.metadata()


def describe(array: np.ndarray) -> dict[str, Any]:
    return {"dtype": array.dtype.name, "shape": list(array.shape), "data": array.astype(np.float64).ravel().tolist()}


def main() -> None:
    listing = Path(sys.argv[1])
    files = json.loads(listing.read_text(encoding="utf-8"))
    for name, expected in files.items():
        arrays, metadata = read(listing.with_name(name))
        found = {key: describe(array) for key, array in arrays.items()}
        wrong = [key for key in found | expected["tensors"] if found.get(key) != expected["tensors"].get(key)]
        if wrong or metadata != expected.get("metadata"):
            sys.exit(f"{name}: the tensors that differ are {wrong}, and the metadata is {metadata}")
    print(f"{len(files)} files read back")


if __name__ == "__main__":
    main()
