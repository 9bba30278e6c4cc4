"""Taichi starts once a process, so the whole suite runs on one backend: the CPU, or CRUSHFORM_TEST_BACKEND."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def backend():
    return os.environ.get("CRUSHFORM_TEST_BACKEND", "cpu")


@pytest.fixture
def make_world(backend):
    """`make_world(scenes=3, settings={...})`: a Scenario's keys, with one sedan unless a fleet is given."""
    import crushform_gpu as cf

    worlds = []

    def make(**keys):
        if "traffic" not in keys:
            keys.setdefault("fleet", [cf.Fleet()])
        worlds.append(cf.World(cf.Scenario(**keys), backend))
        return worlds[-1]

    yield make
    for world in worlds:
        world.close()


@pytest.fixture
def crushform(tmp_path):
    """Runs the command in a process of its own, in the test's folder."""

    def run(*arguments, env=None):
        command = [sys.executable, "-m", "crushform_gpu", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | (env or {}), capture_output=True, text=True)

    return run


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the real inputs in ../shared are not here")
    return folder
