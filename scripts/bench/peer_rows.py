"""What `scripts/bench-peer` compares, and by how much airgauge should lead."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Targets:
    """Our rate over the peer's. A row without a target is only reported."""

    llama_cpp: float | None = None
    ik_llama_cpp: float | None = None
    on_gpu: float | None = None


@dataclass(frozen=True)
class Row:
    targets: Targets
    work: str
    our_layout: str = "json"
    peer_layout: str = "json"
    is_sorted: bool = False
    """Whether the peer gets the prompts in the order that suits its cache."""
    rate: str = "findings_per_hour"
    at_once: int | None = None
    """How many answers both programs write at once, where that is not theirs to choose."""


def decoding(at_once: int, target: float) -> Row:
    return Row(Targets(target), "decode", rate="decode_tokens_per_s", at_once=at_once)


STARTER_ROWS = {
    "full": Row(Targets(1.3, on_gpu=3), "full"),
    "full_no_grammar": Row(Targets(1.1, on_gpu=1.3), "full_no_grammar"),
    "repeats": Row(Targets(1.3, on_gpu=3), "repeats"),
    "verdict": Row(Targets(1, on_gpu=1.1), "verdict"),
    "prefill": Row(Targets(1.4, 1), "verdict", rate="prefill_tokens_per_s"),
    "decode_1": decoding(1, 1),
    "decode_4": decoding(4, 1.2),
    "decode_16": decoding(16, 1.5),
}
REAL_ROWS = {
    "whole_job": Row(Targets(2, 1.4), "full"),
    "real_verdict": Row(Targets(3.5, 2.3, 2.5), "verdict", "lean"),
    "real_full": Row(Targets(1.8, on_gpu=4), "full", "lean"),
    "real_same_tokens": Row(Targets(1.15, on_gpu=1.3), "verdict", "lean", "lean"),
    "real_sorted": Row(Targets(1, on_gpu=1.2), "verdict", "lean", "lean", is_sorted=True),
}
# The quantizations whose prefill has a higher target than that of its row.
PREFILL_TARGETS = {"Q4_0": Targets(2.1, 1.5), "Q4_K_M": Targets(1.8, 1.25)}
