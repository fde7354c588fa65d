"""Runs, kills, resumes and scores large suites, on a model so small that the harness is the work."""

import argparse
import json
import os
import random
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import growth

WIDTH, VOCABULARY, KILLS = 32, 49152, 50


def write_model(folder: Path) -> None:
    """One layer of random weights, with SmolLM2's tokenizer."""
    subprocess.run(["airgauge", "models", "pull", "smollm2-135m"], check=True)
    source = Path(os.environ["AIRGAUGE_HOME"], "models/huggingfacetb--smollm2-135m-instruct")
    folder.mkdir()
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(source / name, folder)
    sizes = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1, "torch_dtype": "float32"}
    config = json.loads((source / "config.json").read_text()) | sizes | heads
    (folder / "config.json").write_text(json.dumps(config))

    shapes = {"embed_tokens": [VOCABULARY, WIDTH], "norm": [WIDTH]}
    shapes |= {f"layers.0.{norm}_layernorm": [WIDTH] for norm in ("input", "post_attention")}
    shapes |= {f"layers.0.self_attn.{part}_proj": [WIDTH, WIDTH] for part in "qkvo"}
    shapes |= {f"layers.0.mlp.{part}_proj": [WIDTH, WIDTH] for part in ("gate", "up", "down")}
    header, data, draw = {}, b"", random.Random(1)
    for name, shape in shapes.items():
        count, start = shape[0] * (shape[1:] or [1])[0], len(data)
        data += struct.pack(f"<{count}f", *(draw.gauss(0, 0.3) for _ in range(count)))
        tensor = {"dtype": "F32", "shape": shape, "data_offsets": [start, len(data)]}
        header[f"model.{name}.weight"] = tensor
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)


class Study:
    def __init__(self, folder: Path, findings: int) -> None:
        self.out, suite = folder / f"run-{findings}", folder / f"{findings}.jsonl"
        with suite.open("w") as file:
            for number in range(findings):
                label, evidence = ["TP", "Inc", "FP"][number % 3], {"file": f"{number}.exe"}
                print(
                    json.dumps({"id": f"f{number}", "label": label, "evidence": evidence}),
                    file=file,
                )
        self.command: list[str | Path] = ["run", suite, "--out", self.out, "--mode", "verdict"]
        self.command += ["--model", folder / "model", "--prompt", folder / "prompt.txt"]
        self.command += ["--threads", "1", "--keep-going"]
        self.peak_mb = 0.0

    def size(self) -> int:
        verdicts = self.out / "verdicts.jsonl"
        return verdicts.stat().st_size if verdicts.exists() else 0

    @staticmethod
    def start(command: list[str | Path]) -> subprocess.Popen[bytes]:
        silent = subprocess.DEVNULL
        return subprocess.Popen(["airgauge", *command], stdout=silent, stderr=silent)

    def finish(self, command: list[str | Path]) -> None:
        _, status, usage = os.wait4(self.start(command).pid, 0)
        if status != 0:
            sys.exit(f"airgauge {command[0]} failed")
        self.peak_mb = max(self.peak_mb, usage.ru_maxrss / 1000)

    def kill(self, at_bytes: int, after_s: float) -> None:
        process = self.start(self.command)
        while self.size() < at_bytes and process.poll() is None:
            time.sleep(0.002)
        time.sleep(after_s)
        process.send_signal(signal.SIGKILL)
        process.wait()

    def lines(self) -> list[str]:
        whole = (self.out / "verdicts.jsonl").read_text() if self.size() else ""
        return whole.split("\n")[:-1]


def timed(folder: Path, findings: int) -> tuple[float, float]:
    study, began = Study(folder, findings), time.monotonic()
    study.kill(at_bytes=findings * 300, after_s=0)
    study.finish(study.command)
    study.finish(["score", study.out])
    seconds = time.monotonic() - began
    with (study.out / "segments.jsonl").open() as segments:
        together = max(json.loads(line)["peak_memory_bytes"] for line in segments) / 1e6
    peak_mb = max(study.peak_mb, together)
    print(f"{findings} findings: {seconds:.1f} s, {peak_mb:.0f} MB")
    return seconds, peak_mb


def survives_kills(folder: Path) -> bool:
    """Half come at any moment of the start, and half while answers are being written."""
    findings, draw = 5001, random.Random(1)
    kept: list[str] = []
    study = Study(folder, findings)
    for kill in range(KILLS):
        if kill % 2:
            study.kill(study.size() + 1, draw.uniform(0, 0.05))
        else:
            study.kill(0, draw.uniform(0, 1))
        if study.lines()[: len(kept)] != kept:
            return False
        kept = study.lines()
    study.finish(study.command)
    ids = sorted(json.loads(line)["id"] for line in study.lines())
    print(f"{KILLS} kills left {len(kept)} answers, and the last start made them {len(ids)}")
    return ids == sorted(f"f{number}" for number in range(findings))


def large_runs(folder: Path, findings: int) -> bool:
    is_whole = survives_kills(folder)
    (tenth_s, _), (seconds, peak_mb) = (timed(folder, size) for size in (findings // 10, findings))
    print(f"Ten times the findings took {seconds / tenth_s:.1f} times as long.")
    return is_whole and peak_mb <= growth.MOST_MB and seconds / tenth_s <= growth.MOST_GROWTH


def learning(folder: Path, findings: int) -> bool:
    """Each finding is its own case, with 80 of 30,000 words, of which its label sways a few."""
    draw, suite = random.Random(1), folder / "wordy.jsonl"
    words = ["".join(draw.choices("ghijklmnopqrstuvwxyz", k=7)) for _ in range(30_000)]
    with suite.open("w") as file:
        for number in range(findings):
            telling = draw.choices(words[50 * (number % 3) :][:150], k=5)
            text = " ".join(telling + draw.choices(words, k=75))
            evidence = {"rule": words[draw.randrange(200)], "log": text}
            label = ["TP", "Inc", "FP"][number % 3]
            print(json.dumps({"id": f"f{number}", "label": label, "evidence": evidence}), file=file)
    figures = []
    for command in (["learn"], ["run", "--learned", str(folder / "learn")]):
        began, out = time.monotonic(), folder / command[0]
        process = Study.start([*command, suite, "--out", out])
        _, status, usage = os.wait4(process.pid, 0)
        figures.append((time.monotonic() - began, usage.ru_maxrss / 1000, status))
        print(f"{command[0]} with words: {figures[-1][0]:.1f} s, {figures[-1][1]:.0f} MB")
    (learn_s, learn_mb, learned), (run_s, _, ran) = figures
    return learned == ran == 0 and learn_s <= 120 and learn_mb <= 1000 and findings / run_s >= 5000


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench-scale", description=__doc__)
    parser.add_argument("--findings", type=int, default=100_000)
    parser.add_argument("--no-runs", action="store_true", help="only the other commands")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        os.environ["AIRGAUGE_HOME"] = str(folder / "home")
        write_model(folder / "model")
        (folder / "prompt.txt").write_text("Triage this.")
        growth.call(f"models convert {folder}/model --out {folder}/model.gguf")
        met = growth.measure(folder, arguments.findings, folder / "model.gguf")
        met &= learning(folder, arguments.findings)
        met &= arguments.no_runs or large_runs(folder, arguments.findings)
    print("Every target is met." if met else "A target is missed.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
