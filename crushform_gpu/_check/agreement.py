"""A backend's outcomes against the CPU's."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from crushform_gpu._check.trial import CRASH, FIELD, HITS, PILEUP, Outcome

PROMISED_CM = 0.001  # between backends, for the same hits
# Crashes with many contacts magnify rounding, so of those only totals are compared, and loosely.
CRASH_SHARE, PILEUP_SHARE = 0.02, 0.1


@dataclass(frozen=True)
class Finding:
    case: str
    text: str
    agrees: bool


def compare(ours: dict[str, Outcome], cpu: dict[str, Outcome]) -> list[Finding]:
    checks = (
        (HITS, _lattices(ours[HITS.name], cpu[HITS.name])),
        (HITS, _events(ours[HITS.name], cpu[HITS.name])),
        (CRASH, _events(ours[CRASH.name], cpu[CRASH.name])),
        (CRASH, _totals(ours[CRASH.name], cpu[CRASH.name], CRASH_SHARE)),
        (FIELD, _events(ours[FIELD.name], cpu[FIELD.name])),
        (FIELD, _totals(ours[FIELD.name], cpu[FIELD.name], CRASH_SHARE)),
        (PILEUP, _totals(ours[PILEUP.name], cpu[PILEUP.name], PILEUP_SHARE)),
    )
    return [Finding(case.name, text, agrees) for case, (text, agrees) in checks]


def _lattices(ours: Outcome, cpu: Outcome) -> tuple[str, bool]:
    worst = float(np.abs(ours.lattices - cpu.lattices).max())
    return f"lattices differ by at most {worst:.2g} cm (limit {PROMISED_CM} cm)", worst <= PROMISED_CM


def _events(ours: Outcome, cpu: Outcome) -> tuple[str, bool]:
    extra, missing = Counter(ours.events) - Counter(cpu.events), Counter(cpu.events) - Counter(ours.events)
    if not (extra or missing):
        return f"the same {len(cpu.events)} damage events", True
    scene, vehicle, kind, unit = min(extra + missing)
    first = " ".join(filter(None, (kind, unit, f"of vehicle {vehicle} in scene {scene}")))
    return f"of {len(cpu.events)} damage events {missing.total()} missing and {extra.total()} extra, as {first}", False


def _totals(ours: Outcome, cpu: Outcome, limit: float) -> tuple[str, bool]:
    shares = {name: abs(ours.totals[name] - total) / max(total, 1) for name, total in cpu.totals.items()}
    name = list(shares)[int(np.argmax(list(shares.values())))]  # NaN counts as the greatest
    text = f"totals differ by at most {shares[name]:.2%} (limit {limit:.0%})"
    agrees = shares[name] <= limit
    return text if agrees else f"{text}: {name} {ours.totals[name]:g}, not {cpu.totals[name]:g}", agrees
