"""The folder beside a run's output that keeps its finished batches and checkpoints until the run is whole."""

import json
import logging
import os
import re
import shutil
import zlib
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from crushform_gpu._errors import CrushformError, InputError
from crushform_gpu._files import replacing, unwritable, usable_path
from crushform_gpu._inputs.assets import FIRST_TRAFFIC_PROFILE
from crushform_gpu._inputs.plan import Plan
from crushform_gpu._runfile.datasets import FORMAT_VERSION
from crushform_gpu._runfile.faults import Damaged, Newer, Unreadable, reading
from crushform_gpu._runfile.fingerprint import fingerprint
from crushform_gpu._runfile.opening import other_release, refuse_newer, verified
from crushform_gpu._runfile.stored_plan import read_plan

STOP_MARKER = "stop"  # a file that tells local workers to checkpoint and stop
_KEPT = re.compile(r"scenes-(\d+)-(\d+)\.(done|checkpoint)\.h5")
_OURS = re.compile(rf"{_KEPT.pattern}|inputs\.json|{STOP_MARKER}|merging-\d+\.h5|\..*\.partial\.(h5|json)")
_RELEASE = "release of crushform-gpu"  # among the manifest's inputs
_SUFFIX = ".checkpoint"
_MOST_NAME_BYTES = 255
_LONGEST_NAME = "x" * 80  # with room for that of any file in the folder
_log = logging.getLogger("crushform_gpu")


def batch_path(folder: Path, batch: range, state: str) -> Path:
    """`state` is "done" or "checkpoint"."""
    return folder / f"scenes-{batch.start}-{batch.stop - 1}.{state}.h5"


def _folder_of(output: Path) -> Path:
    """A name with no room for the suffix is cut short, and ends in a digest of the whole."""
    name, whole = output.name, os.fsencode(output.name)
    if len(whole) + len(_SUFFIX) > _MOST_NAME_BYTES:
        name = f"{whole[:200].decode(errors='ignore')}-{zlib.crc32(whole):08x}"
    folder = usable_path(output.with_name(name + _SUFFIX))
    usable_path(folder / _LONGEST_NAME)  # a whole path has a limit too
    return folder


class CheckpointFolder:
    """It is made only when there is something to keep. File names tell all but the inputs, so no index can go stale."""

    def __init__(self, output: Path, plan: Plan) -> None:
        self.output, self.plan = output, plan
        self.path = _folder_of(output)
        self.backend = ""
        self.begun_by: dict[str, str] = {}  # the output's attribute, if another release did some of the work
        self._manifest = self.path / "inputs.json"
        self.is_begun = False  # what it holds belongs to this run
        if self.path.exists() and not (self.path.is_dir() and all(_OURS.fullmatch(name) for name in self._names())):
            raise InputError(f"{self.path} is where this run keeps checkpoints, but holds something else; move it away")

    def _names(self) -> list[str]:
        with reading(self.path):
            return [entry.name for entry in self.path.iterdir()] if self.path.is_dir() else []

    @property
    def holds_work(self) -> bool:
        names = self._names()
        return self._manifest.name in names and any(map(_KEPT.fullmatch, names))

    def batches(self, state: str) -> list[range]:
        """This run's batches that are "done", or have a "checkpoint", in order."""
        matches = map(_KEPT.fullmatch, self._names() if self.is_begun else ())
        found = [range(int(match[1]), int(match[2]) + 1) for match in matches if match and match[3] == state]
        return sorted(found, key=lambda batch: batch.start)

    @cached_property
    def _inputs(self) -> dict[str, str]:
        return fingerprint(self.plan)

    def _changed(self, digests: dict[str, str], is_other_release: bool) -> list[str]:
        """A traffic log's digest is of the crashes that were found in it, and a release may correct those."""
        if digests.get("settings") != self._inputs["settings"]:
            self._keep_first_profile(digests)
        changed = [name for name, digest in self._inputs.items() if digests.get(name) != digest]
        if changed == ["logs"] and is_other_release and self.plan.assets.traffic:
            _log.warning(f"{self.output}: another release read its logs, so they cannot be checked for changes")
            return []
        return changed

    def _keep_first_profile(self, digests: dict[str, str]) -> None:
        """A run of logs goes on with the default profile that it was begun with."""
        if self.plan.scenario.traffic and not self.plan.scenario.profile:
            plan = Plan(self.plan.scenario, replace(self.plan.assets, traffic_profile=FIRST_TRAFFIC_PROFILE))
            if (inputs := fingerprint(plan))["settings"] == digests.get("settings"):
                self.plan, self._inputs = plan, inputs

    def _output_stamp(self) -> list[int] | None:
        with reading(self.output):
            return [self.output.stat().st_size, self.output.stat().st_mtime_ns] if self.output.exists() else None

    def take_over(self) -> bool:
        """Go on with the work in the folder. Returns whether the run that left it had leave to replace the output."""
        with reading(self._manifest):
            text = self._manifest.read_bytes()
        try:
            manifest = json.loads(text)
            format_version = manifest.get("format_version", 1)
            refuse_newer(self.path, format_version)
            self.begun_by = other_release({"version": manifest["inputs"][_RELEASE], "format_version": format_version})
            changed = self._changed(manifest["inputs"], bool(self.begun_by))
            self.backend, replaces = manifest["backend"], manifest["replaces"]
        except Newer:
            raise
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise InputError(f"{self._manifest} is damaged; start afresh with --force and no --resume") from None
        if changed:
            raise self._refusal(f"the inputs have changed since its checkpoint ({', '.join(changed)})")
        self.is_begun = True
        for name in self._names():
            if name != self._manifest.name and not _KEPT.fullmatch(name):
                (self.path / name).unlink()
        return bool(replaces == self._output_stamp())

    def run_on(self, backend: str) -> None:
        if self.backend not in ("", backend):
            raise self._refusal(f"its checkpoint is from the backend {self.backend}, and this run is on {backend}")
        self.backend = backend

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"cannot resume {self.output}: {reason}; to start afresh use --force and no --resume")

    def output_is_whole(self, backend: str, may_replace: bool) -> bool:
        """Whether the output already is the finished run of these inputs, by any release."""
        try:
            with verified(self.output, "add --force to replace it") as file:
                is_like = file.attrs["complete"] and backend in ("auto", file.attrs["backend"])
                is_like &= "state" not in file and "follows_from" not in file.attrs
                is_other_release = bool(other_release(file.attrs))
                return bool(is_like and not self._changed(fingerprint(read_plan(file)), is_other_release))
        except (Damaged, Newer):
            if may_replace:
                return False
            raise
        except Unreadable:
            raise
        except (CrushformError, KeyError):
            return False

    def prepare(self) -> None:
        """Before the first file is put in it."""
        if self.is_begun:
            return
        self.remove()
        try:
            self.path.mkdir()
        except OSError as error:
            raise unwritable(self.path, error) from None
        inputs = self._inputs | {_RELEASE: version("crushform-gpu")}
        manifest = {
            "format_version": FORMAT_VERSION,
            "inputs": inputs,
            "backend": self.backend,
            "replaces": self._output_stamp(),
        }
        with replacing(self._manifest, durable=True) as temporary:
            temporary.write_text(json.dumps(manifest, indent=1))
        self.is_begun = True

    def remove(self) -> None:
        if self.holds_work and not self.is_begun:
            _log.warning(f"{self.path}: --force without --resume discards this checkpoint of an earlier run")
        if self.path.is_dir():
            self._manifest.unlink(missing_ok=True)  # first, so that a removal cut short leaves nothing to trust
            shutil.rmtree(self.path, ignore_errors=True)
        self.is_begun = False

    def remove_if_empty(self) -> None:
        if not self.holds_work:
            self.remove()
