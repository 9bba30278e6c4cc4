"""`crushform check` on this machine's backends, and on made-up ones that go wrong in each way."""

import multiprocessing
import os
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest

import crushform_gpu as cf
from crushform_gpu._check.agreement import compare
from crushform_gpu._check.check import check
from crushform_gpu._check.text import report
from crushform_gpu._check.trial import CASES, Device, Outcome, Speed
from crushform_gpu.kernels import devices

OUTCOME = Outcome(np.ones((2, 4, 4, 4, 3)), [(0, 0, "pane_broken", "windshield")], {"hits": 100.0, "delta-v": 900.0})
OUTCOMES = {case.name: OUTCOME for case in CASES}


def healthy(backend):
    yield None if backend == "metal" else Device(f"made-up {backend}", is_software=backend == "vulkan")
    yield OUTCOMES
    yield {"gauntlet": Speed(16, 3000 if backend == "cuda" else 100, 0)}


def wrong(backend):
    yield Device(backend)
    yield OUTCOMES | ({"gauntlet": replace(OUTCOME, lattices=OUTCOME.lattices + 0.002)} if backend == "cuda" else {})
    yield {}


def failing(backend):
    yield Device(backend)
    if backend == "cuda":
        os.write(2, b"the driver's last words\n")
        os._exit(7)
    if backend == "vulkan":
        raise RuntimeError("out of device memory")
    yield OUTCOMES
    if backend == "metal":
        os.kill(os.getpid(), 9)
    yield {}


def hanging(backend):
    threading.Event().wait()
    yield None


def checked(trial, *asked, timeout_seconds=120):
    results = check(asked, timeout_seconds, lambda _: None, trial)
    return [result.backend for result in results if result.is_bad], report(results)


def test_the_command_checks_a_real_backend(crushform, backend):
    done = crushform("check", "--backend", backend, "--timeout", 1200)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{backend}: {devices.device_name(backend)}" in done.stdout
    assert "hits a second" in done.stdout and "vehicle-seconds a second" in done.stdout
    assert ("agrees with the CPU" in done.stdout) == (backend != "cpu")


def test_backends_that_agree_are_listed_with_their_devices_and_speeds():
    bad, text = checked(healthy)
    assert bad == [] and text.count("agrees with the CPU") == 2
    assert "cuda: made-up cuda\n" in text and "made-up vulkan (software Vulkan" in text
    assert "3,000 hits a second with 16 scenes, 30 times the CPU" in text
    assert text.endswith("not on this machine: metal")


def test_a_backend_that_is_asked_for_must_be_there():
    bad, text = checked(healthy, "metal")
    assert bad == ["metal"] and "no such device" in text and "cuda" not in text


def test_a_backend_that_disagrees_is_bad():
    bad, text = checked(wrong, "cuda", "vulkan")
    assert bad == ["cuda"] and "0.002 cm (limit 0.001 cm)  <- DISAGREES" in text


def test_each_failure_is_reported_with_its_own_error():
    bad, text = checked(failing)
    assert bad == ["cuda", "vulkan", "metal"]
    for words in ("exited with code 7", "the driver's last words", "RuntimeError: out of device memory", "works"):
        assert words in text
    assert "crashed: Killed" in text or sys.platform == "win32"


def test_a_backend_that_hangs_is_stopped():
    bad, text = checked(hanging, "cpu", timeout_seconds=0.2)
    assert bad == ["cpu"] and "no answer in 0.2 s" in text and not multiprocessing.active_children()


@pytest.mark.parametrize(
    ("case", "change", "words"),
    [
        ("gauntlet", {"lattices": OUTCOME.lattices * np.nan}, "nan cm"),
        ("t-bone", {"events": []}, "1 missing and 0 extra, as pane_broken windshield of vehicle 0"),
        ("t-bone", {"totals": {"hits": 103, "delta-v": 900}}, "hits 103, not 100"),
        ("side-pole", {"events": []}, "1 missing"),
        ("pileup", {"totals": {"hits": 105, "delta-v": np.nan}}, "delta-v nan"),
    ],
)
def test_what_counts_as_disagreeing(case, change, words):
    [finding] = [own for own in compare(OUTCOMES | {case: replace(OUTCOME, **change)}, OUTCOMES) if not own.agrees]
    assert finding.case == case and words in finding.text


def test_bad_options_are_refused_and_a_failure_sets_the_exit_code(crushform):
    with pytest.raises(cf.InputError, match="did you mean 'cuda'"):
        checked(healthy, "cudo")
    with pytest.raises(cf.InputError, match="--timeout"):
        checked(healthy, timeout_seconds=0)
    done = crushform("check", "--backend", "cpu", env={"CRUSHFORM_THREADS": "none"})
    assert done.returncode == 1 and "FAILED: CRUSHFORM_THREADS must be" in done.stdout
