#!/usr/bin/env python3
"""Runs each `airgauge` command of the README and the guides as written, on the small model and a few findings.

airgauge must be on the path. The lines that install or build are those of `.ci/run`.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", "docs/guides.md", "docs/from-report-to-suite.md"]

# What makes a command quick, or stands in for a person or for the portable program.
CHANGES = {
    r"granite-3\.3-8b|smollm2-360m": "smollm2-135m",
    r"\bstarter\b": "closed-alerts.json",
    r"--sample 20\b": "--sample 2",
    r"--repeats 5": "--repeats 2 --max-answer-tokens 32",
    r"^airgauge (run (?!my-project)|sweep |models imatrix ).*": r"\g<0> --prompt short.txt",
    r"^airgauge (run (?!my-project)|sweep ).*": r"\g<0> --keep-going",
    r"^airgauge run (?!my-project).*": r"\g<0> --mode verdict",
    # The small model is a smoke test, which may close only what has a precedent.
    r" --close-unfamiliar": "",
    r"^airgauge bench .*": r"\g<0> --time 2 --mode verdict",
    r"^airgauge bundle create .*": r"\g<0> --no-program",
    r"^tar .* && bin/": "AIRGAUGE_HOME=inside ",
    r"^airgauge label (\w+)\.jsonl$": r"airgauge label \1.jsonl --export keys.csv --force"
    r" && python3 fill.py keys.csv && airgauge label \1.jsonl --import keys.csv",
}

# So few threats certify nothing, and so short an audit is cut off.
MAY_FALL_SHORT = ("airgauge calibrate", "airgauge run my-project")

FILL = """import csv, sys
rows = list(csv.DictReader(open(sys.argv[1], encoding="utf-8-sig")))
sheet = csv.DictWriter(open(sys.argv[1], "w"), list(rows[0]))
sheet.writeheader()
sheet.writerows({**row, "label": "TP" if "dump" in str(row) else "FP"} for row in rows)
"""


def lay_out(desk: Path) -> None:
    alerts = [
        {
            "timestamp": f"2026-01-{n + 1:02}T10:00:00.000000+0000",
            "event_type": "alert",
            "src_ip": f"10.0.0.{n}",
            "alert": {
                "signature": f"{'dump' if n % 2 else 'backup'} {n}",
                "signature_id": n,
                "severity": 1,
            },
        }
        for n in range(12)
    ]
    labelled = [
        {"id": f"a{n}", "evidence": alert, "label": "TP" if n % 2 else "FP"}
        for n, alert in enumerate(alerts)
    ]
    raw = "".join(json.dumps(alert) + "\n" for alert in alerts)
    files = {
        "closed-alerts.json": json.dumps(labelled),
        "scans/a.jsonl": raw,
        "reports/a.jsonl": raw,
        "export.csv": "check,seen,asset,score\nlogin,2026-01-05T10:00:00Z,web1,55\n",
        "my-project/app.js": "eval(request.query.code);\n",
        "short.txt": "Triage the finding as TP, Inc or FP.",
        "fill.py": FILL,
    }
    for name, text in files.items():
        (desk / name).parent.mkdir(exist_ok=True)
        (desk / name).write_text(text)


def commands(page: str) -> list[str]:
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    return [line.split("  #")[0].strip() for line in lines if re.match("airgauge|tar ", line)]


def check(page: str, desk: Path) -> bool:
    lay_out(desk)
    for written in commands(page):
        line = written
        for pattern, replacement in CHANGES.items():
            line = re.sub(pattern, replacement, line)
        # What a reader would bring from elsewhere.
        if "b.json" in line:
            line = f"cp a.json b.json && {line}"
        if "corrected.csv" in line:
            line = f"cp keys.csv corrected.csv && {line}"
        ended = subprocess.run(
            line, shell=True, cwd=desk, capture_output=True, text=True, check=False
        )
        print(f"{ended.returncode}  {written}", flush=True)
        if ended.returncode not in ([0, 1] if written.startswith(MAY_FALL_SHORT) else [0]):
            print(f"{page} fails at: {line}\n{ended.stderr}", file=sys.stderr)
            return False
    return True


if __name__ == "__main__":
    os.environ["AIRGAUGE_KEY_PASSWORD"] = "for this check only"
    passed = True
    for page in sys.argv[1:] or PAGES:
        with tempfile.TemporaryDirectory() as scratch:
            passed &= check(page, Path(scratch))
    sys.exit(not passed)
