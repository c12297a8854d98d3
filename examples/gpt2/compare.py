"""Runs the `gpt2` binary beside PyTorch's `transformers`: `python compare.py BINARY [MODEL]`."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

BINARY, NAME = sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else "distilbert/distilgpt2"
PROMPTS = ["The meaning of life is", "def fibonacci(n):\n", "東京は日本の 🙂 café", " a  b , c ."]
TOKENIZER, MODEL = AutoTokenizer.from_pretrained(NAME), AutoModelForCausalLM.from_pretrained(NAME).eval()


def ours(prompt: str, tokens: int, *options: str) -> subprocess.CompletedProcess[str]:
    command = [BINARY, "--model", NAME, "--tokens", str(tokens), *options, "--", prompt]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def theirs(prompt: str, tokens: int) -> tuple[str, np.ndarray, float]:
    """The text, the logits of each step, and the seconds."""
    inputs, start = TOKENIZER(prompt, return_tensors="pt"), time.perf_counter()
    options = {"output_logits": True, "return_dict_in_generate": True, "pad_token_id": TOKENIZER.eos_token_id}
    result = MODEL.generate(**inputs, max_new_tokens=tokens, do_sample=False, **options)
    seconds = time.perf_counter() - start
    text = TOKENIZER.decode(result.sequences[0], skip_special_tokens=True, clean_up_tokenization_spaces=False)
    return text, torch.cat(result.logits).numpy(), seconds


def speeds(prompt: str, tokens: int, *options: str) -> tuple[float, float]:
    """The best milliseconds for the prompt, and tokens a second after it, of three runs."""
    time.sleep(0.2)
    runs = [re.findall(r"\d+\.\d+", ours(prompt, tokens, *options).stderr) for _ in range(3)]
    return min(float(run[0]) for run in runs), max(float(run[1]) for run in runs)


def peak_bytes(prompt: str, dtype: str) -> int:
    """The peak resident memory, on Linux. A fresh parent keeps this process's own out of the figure."""
    parent = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
    command = [sys.executable, "-c", parent, BINARY, "--model", NAME, "--dtype", dtype, "--", prompt]
    return 1024 * int(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[-1])


def main() -> None:
    for prompt in PROMPTS:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "logits.npy"
            got, (text, logits, _) = ours(prompt, 32, "--logits", str(path)).stdout, theirs(prompt, 32)
            gap = np.abs(np.load(path) - logits).max()
        print(f"{prompt!r}: same text {got == text + chr(10)}, logits within {gap:.1e}")
        if got != text + "\n" or gap > 1e-3:
            sys.exit("the results differ")

    short, long = PROMPTS[0], " the" * 512
    first, all_ = (min(theirs(short, tokens)[2] for _ in range(3)) for tokens in (1, 64))
    baseline = 63 / (all_ - first)
    for dtype in ("float32", "float16", "bfloat16"):
        speed = speeds(short, 64, "--dtype", dtype)[1]
        print(f"decoding in {dtype}: {speed:.0f} tokens/s, {speed / baseline:.2f}x transformers' {baseline:.0f}")
    reading, own = 1e3 * min(theirs(long, 1)[2] for _ in range(3)), speeds(long, 2)[0]
    print(f"a 512-token prompt: {own:.0f} ms, {reading / own:.2f}x as fast as transformers' {reading:.0f}")
    for dtype, width in (("float32", 4), ("float16", 2)):
        peaks = [peak_bytes(prompt, dtype) / (width * MODEL.num_parameters()) for prompt in (short, long)]
        print(f"peak memory in {dtype}: {peaks[0]:.2f}x the weights, and {peaks[1]:.2f}x with 512 tokens")
    start = time.perf_counter()
    ours(short, 1)
    print(f"from the start to the first token: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
