"""Measures `airgauge run` against the floor and the plain loop, as ratios in one run."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

TARGETS = {"verdict_over_floor": 0.9, "full_over_plain_loop": 1.3}
OVERHEAD_LIMIT_MB = 300
LONGER_RUN_FACTOR = 12
GROWTH_LIMIT_MB = 10
DEMO_SUITE = Path(__file__).resolve().parent.parent / "fixtures/suites/demo.jsonl"


def airgauge(*arguments: object) -> Any:
    command = ["airgauge", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(f"{' '.join(command)} failed:\n{done.stderr}", file=sys.stderr)
        sys.exit(2)
    return json.loads(done.stdout)


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.flags = ["--model", options.model, "--device", options.device]
        self.findings: int = options.findings
        self.scratch = scratch
        self.suite = self.write_suite(self.findings, 1)

    def write_suite(self, findings: int, copies: int) -> Path:
        """The first findings of the bundled suite, from its start again if it is too short."""
        demo = [json.loads(line) for line in DEMO_SUITE.read_text().splitlines()]
        path = self.scratch / f"suite-{copies}.jsonl"
        with path.open("w") as suite:
            for index in range(findings * copies):
                finding = demo[index % findings % len(demo)]
                print(json.dumps({**finding, "id": f"f{index}"}), file=suite)
        return path

    def run(self, mode: str, suite: Path) -> tuple[Path, Any]:
        out = Path(tempfile.mkdtemp(dir=self.scratch))
        result = airgauge("run", suite, *self.flags, "--mode", mode, "--out", out, "--json")
        return out, result["speed"][0]

    def one_round(self) -> dict[str, float]:
        """Each of ours is measured next to its yardstick, so that drift hits both."""
        floor = airgauge("yardstick", self.suite, *self.flags)
        _, verdict = self.run("verdict", self.suite)
        answers, full = self.run("full", self.suite)
        plain = airgauge("yardstick", self.suite, *self.flags, "--answers-of", answers)

        floor_rate = floor["prompt_tokens"] / floor["prefill_s"]
        floor_s = floor["own_tokens"] / floor_rate
        plain_s = plain["prefill_s"] + plain["decode_s"]
        return {
            "verdict_over_floor": floor_s / verdict["active_s"],
            "full_over_plain_loop": plain_s / full["active_s"],
            "full_with_warmup_over_plain_loop": plain_s / (full["active_s"] + full["warmup_s"]),
            "floor_tokens_per_s": floor_rate,
            "floor_findings_per_hour": 3600 * self.findings / floor_s,
            "verdict_findings_per_hour": verdict["findings_per_hour"],
            "plain_loop_findings_per_hour": 3600 * self.findings / plain_s,
            "full_findings_per_hour": full["findings_per_hour"],
        }

    def memory(self, copies: int) -> dict[str, float]:
        out, speed = self.run("full", self.write_suite(self.findings, copies))
        buffers = json.loads((out / "segments.jsonl").read_text())["placement"]["buffers"]
        expected = sum(b["bytes"] for b in buffers if b["holds"] != "compute" and not b["on_gpu"])
        return {
            "findings": self.findings * copies,
            "peak_mb": speed["peak_memory_bytes"] / 1e6,
            "weights_and_cache_mb": expected / 1e6,
            "overhead_mb": (speed["peak_memory_bytes"] - expected) / 1e6,
        }


def measure(options: argparse.Namespace) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch))
        rounds = []
        for number in range(1, options.rounds + 1):
            print(f"Round {number} of {options.rounds}", file=sys.stderr)
            rounds.append(bench.one_round())
        print("Memory", file=sys.stderr)
        short, long = bench.memory(1), bench.memory(LONGER_RUN_FACTOR)

    columns = {key: [one[key] for one in rounds] for key in rounds[0]}
    figures = {
        key: {"median": statistics.median(values), "low": min(values), "high": max(values)}
        for key, values in columns.items()
    }
    met = {key: figures[key]["median"] >= target for key, target in TARGETS.items()}
    met["memory_overhead"] = max(short["overhead_mb"], long["overhead_mb"]) <= OVERHEAD_LIMIT_MB
    met["memory_growth"] = long["peak_mb"] - short["peak_mb"] <= GROWTH_LIMIT_MB
    return {"model": options.model, "figures": figures, "memory": [short, long], "met": met}


def print_table(result: dict[str, Any]) -> None:
    print(f"{result['model']:36}{'median':>10}{'lowest':>10}{'highest':>10}")
    for key, figure in result["figures"].items():
        digits = 2 if "_over_" in key else 0
        cells = "".join(f"{value:10.{digits}f}" for value in figure.values())
        target = f"   target {TARGETS[key]}" if key in TARGETS else ""
        print(f"{key.replace('_', ' '):36}{cells}{target}")
    for run in result["memory"]:
        print(
            f"peak memory over {run['findings']} findings: {run['peak_mb']:.0f} MB, which is "
            f"weights and cache ({run['weights_and_cache_mb']:.0f}) + {run['overhead_mb']:.0f}"
        )
    missed = [key.replace("_", " ") for key, met in result["met"].items() if not met]
    print(f"Missed: {', '.join(missed)}" if missed else "Every target is met.")


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench-speed", description=__doc__)
    parser.add_argument("--model", default="smollm2-135m:Q8_0")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--findings", type=int, default=8, help="some hundreds on a GPU")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if options.findings < 1 or options.rounds < 1:
        parser.error("--findings and --rounds must be at least 1")
    if options.model.startswith("smollm2-"):
        airgauge("models", "pull", options.model, "--json")

    result = measure(options)
    if options.json:
        print(json.dumps(result, indent=2))
    else:
        print_table(result)
    return 0 if all(result["met"].values()) else 1


if __name__ == "__main__":
    sys.exit(main())
