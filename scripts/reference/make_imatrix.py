"""Sets `models imatrix` beside llama-imatrix on one prompt, and writes fixtures/reference/imatrix.json.

Usage: make_imatrix.py SMOLLM2_135M_F16.gguf, with airgauge, llama-imatrix and llama-quantize on the path.
It needs the package gguf.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from gguf import GGUFReader

KEPT = ["blk.0.attn_q", "blk.15.attn_output", "blk.29.ffn_down"]


def run(*words: object) -> str:
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True).stdout


def main(model: str, folder: Path) -> None:
    ours, theirs, text = (folder / name for name in ["ours.gguf", "theirs.gguf", "text"])
    prompt = json.loads(run("airgauge", "prompts", "demo", "--limit", 1, "--model", model))
    run("airgauge", "models", "imatrix", model, "demo", "--limit", 1, "--out", ours)
    # It wants two chunks of text, even to read one.
    text.write_text(3 * prompt["text"])
    sizes = ["-c", prompt["tokens"], "-b", prompt["tokens"], "--chunks", 1]
    plain = ["--parse-special", "--no-escape", "--no-ppl"]
    run("llama-imatrix", "-m", model, "-f", text, "-o", theirs, *sizes, *plain)
    run("llama-quantize", "--imatrix", ours, model, folder / "small.gguf", "Q4_0")

    one, other = (
        {tensor.name: tensor.data.ravel() for tensor in GGUFReader(path).tensors}
        for path in [ours, theirs]
    )
    assert set(one) == {name for name in other if name.endswith((".in_sum2", ".counts"))}
    worst = max(abs(one[name] - other[name]).sum() / other[name].sum() for name in one)
    print(
        f"{len(one) // 2} matrices of {prompt['tokens']} tokens; the worst differs by {worst:.3%}"
    )
    names = [f"{name}.weight.in_sum2" for name in KEPT]
    fixture = Path(__file__).parents[2] / "fixtures/reference/imatrix.json"
    fixture.write_text(json.dumps({name: other[name][:8].tolist() for name in names}) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
