"""Writes fixtures/reference/learning.json: what scikit-learn fits, and `transformers`' states.

Needs `scikit-learn`, `torch` and `transformers`. Usage: make_learning.py SAFETENSORS_FOLDER
"""

import json
import random
import sys
from pathlib import Path
from typing import Any

import sklearn
import torch
import transformers
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

ROOT = Path(__file__).resolve().parents[2]
CLASSES = ["TP", "Inc", "FP"]
TAUGHT = 40
SHARED_TOKENS = 5
LAYERS = [11, 15, 18, 22]
TEXT = "Judge this finding: rundll32.exe comsvcs.dll, MiniDump lsass.dmp full, started by WmiPrvSE"
KEPT_OF_A_STATE = 48


def fitted(scaler: Any, inputs: list[Any], labels: list[int], strength: float) -> dict[str, Any]:
    model = LogisticRegression(C=strength, class_weight="balanced", tol=1e-10, max_iter=9999)
    model.fit(scaler.fit_transform(inputs[:TAUGHT]), labels[:TAUGHT])
    return {
        "strength": strength,
        "inputs": inputs,
        "labels": [CLASSES[label] for label in labels[:TAUGHT]],
        "chances": model.predict_proba(scaler.transform(inputs[TAUGHT:])).round(6).tolist(),
    }


def states(folder: str) -> dict[str, Any]:
    tokens = transformers.AutoTokenizer.from_pretrained(folder).encode(TEXT)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        hidden = model(torch.tensor([tokens]), output_hidden_states=True).hidden_states
    means = [hidden[layer][0, SHARED_TOKENS:, :KEPT_OF_A_STATE].mean(0) for layer in LAYERS]
    rounded = [[round(value, 4) for value in mean.tolist()] for mean in means]
    return {"tokens": tokens, "shared_tokens": SHARED_TOKENS, "means": rounded}


def main(folder: str) -> None:
    draw = random.Random(1)
    labels = draw.choices(range(3), [3, 1, 5], k=TAUGHT + 8)
    words = [first + second for first in "abcdef" for second in "uvwxyz"]
    texts = [" ".join(draw.choices(words[6 * label :][:24], k=7)) for label in labels]
    points = [
        [round(draw.gauss(label * axis, 2 + axis), 2) for axis in range(4)] for label in labels
    ]
    parts = {
        "made_by": f"scikit-learn {sklearn.__version__}, transformers {transformers.__version__}",
        "words": fitted(TfidfVectorizer(sublinear_tf=True, min_df=2), texts, labels, 30),
        "points": fitted(StandardScaler(), points, labels, 0.5),
        "states": states(folder),
    }
    lines = (f'"{key}": {json.dumps(part, separators=(",", ":"))}' for key, part in parts.items())
    (ROOT / "fixtures/reference/learning.json").write_text("{" + ",\n".join(lines) + "}\n")


if __name__ == "__main__":
    main(sys.argv[1])
