"""The results in words."""

import textwrap

from crushform_gpu._check.check import Result
from crushform_gpu._check.trial import HITS, PILEUP, Speed


def report(results: list[Result]) -> str:
    """`results` begin with the CPU's."""
    blocks = [_block(result, results[0]) for result in results if not result.is_absent]
    if absent := [result.backend for result in results if result.is_absent]:
        blocks.append(f"not on this machine: {', '.join(absent)}")
    return "\n\n".join(blocks)


def _block(result: Result, cpu: Result) -> str:
    title = result.backend
    if device := result.device:
        title += f": {device.name}{' (software Vulkan on the CPU, not a GPU)' if device.is_software else ''}"
    rows = [(found.case, f"{found.text}{'' if found.agrees else '  <- DISAGREES'}") for found in result.findings]
    for name, speed in result.speeds.items():
        rate, units = _rate(name, speed)
        text = f"{rate:,.0f} {units} a second with {speed.scenes:,} scenes"
        if result is not cpu and name in cpu.speeds:
            text += f", {float(f'{rate / _rate(name, cpu.speeds[name])[0]:.2g}'):g} times the CPU"
        rows.append((name, text))
    rows.append(("verdict", _verdict(result, cpu)))
    return "\n".join([title, *(f"  {label:10} {textwrap.indent(text, ' ' * 13).lstrip()}" for label, text in rows)])


def _rate(name: str, speed: Speed) -> tuple[float, str]:
    return {HITS.name: (speed.hits_a_second, "hits"), PILEUP.name: (speed.vehicle_seconds_a_second, "vehicle-seconds")}[
        name
    ]


def _verdict(result: Result, cpu: Result) -> str:
    if result.error:
        return f"FAILED: {result.error}"
    if result is cpu:
        return "works; it is the reference for the others"
    if not result.findings:
        return "runs, but cannot be compared, since the CPU failed"
    return "DISAGREES with the CPU; do not use it" if result.is_bad else "agrees with the CPU"
