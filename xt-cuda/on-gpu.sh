#!/usr/bin/env bash
# Tests and times xt on a machine that has a GPU but no Rust.
#
#   xt-cuda/on-gpu.sh build            where there is Rust: builds the programs into target/on-gpu
#   xt-cuda/on-gpu.sh [STEP..]         in a copy of the checkout and that folder: runs test, sanitize and bench
#
# `test` needs the driver and NVRTC, `sanitize` also compute-sanitizer, and `bench` a Python (PYTHON, or python3) with
# NumPy, SciPy and CUDA builds of PyTorch and JAX. Logs go to the folder OUT, by default target/on-gpu/results.
set -euo pipefail
cd "$(dirname "$0")/.."
programs=target/on-gpu
out=${OUT:-$programs/results}
python=${PYTHON:-python3}
tests=(conformance cuda accuracy deferral operations)

build() {
    mkdir -p "$programs"
    cargo build --release --workspace --features xt/cuda "${tests[@]/#/--test=}" --example digits --bin xt-bench \
        --message-format json-render-diagnostics | "$python" -c '
import json, shutil, sys
for built in map(json.loads, sys.stdin):
    if built.get("executable") and built["target"]["name"] in sys.argv[2:]:
        shutil.copy(built["executable"], sys.argv[1] + "/" + built["target"]["name"])' "$programs" "${tests[@]}" digits xt-bench
}

step_test() {
    "$programs/conformance" --nocapture
    "$programs/cuda" --skip emulated
    XT_CUDA_CUBLAS=0 "$programs/cuda" products::
    XT_CUDA_INDEX=64 "$programs/cuda" kernels::
    "$programs/accuracy" --nocapture
    PROPTEST_CASES=100 "$programs/deferral" random_programs
    "$programs/operations" --ignored past_32_bits
    "$programs/digits" --device cuda | tail -1 | awk '{ print; exit !($3 >= 0.96) }'
}

step_sanitize() {
    for tool in memcheck racecheck synccheck; do
        # Some tests make the driver refuse on purpose, and every upload asks it whether the memory is pinned.
        XT_CUDA_CUBLAS=0 compute-sanitizer --tool "$tool" --report-api-errors no --error-exitcode 1 \
            "$programs/cuda" --skip emulated --test-threads 1
    done
}

step_bench() {
    "$python" xt-bench/compare.py --device cuda --json "$out/bench.json" \
        --native "xt=$programs/xt-bench" --native "xt.jit=$programs/xt-bench --jit"
}

if [[ $* == build ]]; then
    build
    exit
fi
(($#)) || set -- test sanitize bench
for step; do
    declare -F "step_$step" >/dev/null || { echo "usage: $0 build | [test] [sanitize] [bench]" >&2 && exit 2; }
done
[[ -x $programs/cuda ]] || { echo "$programs has no programs; run \`$0 build\` where there is Rust" >&2 && exit 2; }

# PyTorch's wheels bring NVRTC and cuBLAS, which serve if there is no toolkit.
wheels=$("$python" -c 'import glob, site; print(":".join(lib for root in site.getsitepackages() for lib in glob.glob(root + "/nvidia/*/lib")))' || true)
export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:-/usr/local/cuda/lib64}${wheels:+:$wheels} PATH=$PATH:/usr/local/cuda/bin
export XT_DEVICES=cuda XT_CASES=${XT_CASES:-$PWD/xt-testdata/conformance/cases}
mkdir -p "$out"

# A step that fails does not stop the next.
failed=()
set +e
for step; do
    (set -e; "step_$step") 2>&1 | tee "$out/$step.log"
    ((PIPESTATUS[0] == 0)) || failed+=("$step")
done
((${#failed[@]} == 0)) || { echo "failed: ${failed[*]}" >&2 && exit 1; }
