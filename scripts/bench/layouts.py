"""Asks one model the same findings as JSON, as JSON with its keys reversed, and in the lean layout."""

import argparse
import json
import random
import subprocess
from pathlib import Path
from typing import Any

LONGEST_BYTES = 3000


def reversed_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: reversed_keys(value[key]) for key in reversed(value)}
    return [reversed_keys(item) for item in value] if isinstance(value, list) else value


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench-layouts", description=__doc__)
    parser.add_argument("suite")
    parser.add_argument("out", type=Path, help="a folder for the runs; the same command resumes")
    parser.add_argument("--model", default="granite-3.3-2b:Q4_0")
    parser.add_argument("--findings", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    options.out.mkdir(mode=0o700, parents=True, exist_ok=True)

    imported = subprocess.check_output(["airgauge", "import", options.suite], text=True)
    findings = [json.loads(line) for line in imported.split("\n") if line]
    random.Random(options.seed).shuffle(findings)
    # The sample comes first, and the rest still has its say in the lean layout's order.
    findings.sort(key=lambda finding: len(json.dumps(finding["evidence"])) > LONGEST_BYTES)
    turned = [finding | {"evidence": reversed_keys(finding["evidence"])} for finding in findings]
    ways = {"json": findings, "lean": findings, "reversed": turned}
    for name, own in ways.items():
        suite = options.out / f"{name}.jsonl"
        suite.write_text("".join(json.dumps(finding) + "\n" for finding in own))
        flags = ["--model", options.model, "--mode", "verdict", "--limit", str(options.findings)]
        flags += ["--layout", "lean" if name == "lean" else "json"]
        run = ["airgauge", "run", str(suite), *flags, "--out", str(options.out / name)]
        subprocess.run(run, stdout=subprocess.DEVNULL, check=True)
    runs = [str(options.out / name) for name in ways]
    subprocess.run(["airgauge", "compare", *runs, "--baseline", runs[0]], check=True)


if __name__ == "__main__":
    main()
