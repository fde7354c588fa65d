#!/usr/bin/env python3
"""Sets the estimates of `models fit --llama-bench` beside measured runs, on an otherwise idle machine.

Usage: check_estimates.py FOLDER SUITE... -- FILE.gguf=FINDINGS...
airgauge and llama-bench must be on the path. What is measured stays in FOLDER, and is not measured again.
"""

import json
import os
import subprocess
import sys
from pathlib import Path


def run(*words: object) -> str:
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True).stdout


def kept(path: Path, *words: object) -> Path:
    if not path.exists():
        path.write_text(run(*words))
    return path


def main(folder: Path, suites: list[str], models: list[str]) -> None:
    folder.mkdir(exist_ok=True)
    threads = len(os.sched_getaffinity(0))
    for number, (model, findings) in enumerate(entry.rsplit("=", 1) for entry in models):
        flags = ["-m", model, "-t", threads, "-r", 2, "--no-warmup", "-o", "json"]
        rates = kept(folder / f"{number}.json", "llama-bench", *flags)
        for suite in suites:
            name = f"{number}-{Path(suite).stem}"
            sample = kept(
                folder / f"{name}.jsonl", "airgauge", "import", suite, "--random-sample", findings
            )
            for mode in ["verdict", "full"]:
                job = ["--model", model, "--mode", mode]
                out = ["--out", folder / f"{name}-{mode}", "--keep-going", "--json"]
                ran = kept(folder / f"{name}-{mode}.json", "airgauge", "run", sample, *job, *out)
                measured = json.loads(ran.read_text())["speed"][0]["findings_per_hour"]
                asked = ["--suite", sample, "--llama-bench", rates, "--json"]
                plan = json.loads(run("airgauge", "models", "fit", *job, *asked))["models"][0]
                estimate = plan["estimate"]["findings_per_hour"]
                figures = f"{measured:7.0f} measured {estimate:7.0f} estimated"
                print(f"{name:24} {mode:8} {figures} {estimate / measured - 1:+.0%}", flush=True)


if __name__ == "__main__":
    split = sys.argv.index("--")
    main(Path(sys.argv[1]), sys.argv[2:split], sys.argv[split + 1 :])
