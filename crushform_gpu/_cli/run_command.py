"""`crushform run`."""

import sys
import time
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from crushform_gpu._errors import InputError

if TYPE_CHECKING:
    from crushform_gpu._inputs.scenario import Scenario


def run(
    inputs: Annotated[list[str], typer.Argument(help="A scenario file, a shipped scenario's name, or traffic logs.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The run file to write.")] = Path("run.h5"),
    backend: Annotated[str, typer.Option(help="auto, cpu, cuda, vulkan or metal.")] = "auto",
    scenes: Annotated[int | None, typer.Option(help="How many scenes, for each combination of sweeps.")] = None,
    seed: Annotated[int | None, typer.Option(help="The seed of every draw.")] = None,
    profile: Annotated[str | None, typer.Option(help="A dent profile for every vehicle: a preset or a .toml.")] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Overrule a setting; may be repeated.")
    ] = None,
    routes: Annotated[list[Path] | None, typer.Option(help="A SUMO route file with the logs' vehicle types.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing output.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from this output's last checkpoint.")] = False,
    workers: Annotated[int | None, typer.Option(help="Deal the scenes to this many local processes.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Deal the scenes to an existing Dask cluster.")
    ] = None,
    batch_scenes: Annotated[
        int | None, typer.Option(help="The most scenes in a batch; by default, as many as fit in memory.")
    ] = None,
    checkpoint_seconds: Annotated[
        float | None,
        typer.Option(help="Wall-clock seconds between checkpoints; by default 60, or more if they are slow."),
    ] = None,
) -> None:
    """Run a scenario, or traffic logs, and write a run file."""
    from crushform_gpu._jobs.progress import showing_progress
    from crushform_gpu._jobs.run import run as run_scenario
    from crushform_gpu._jobs.stopping import Stopped
    from crushform_gpu._runfile.summary import summary

    begun = time.perf_counter()
    scenario = _with_options(_scenario(inputs, routes or []), scenes, seed, profile, assignments or [])
    try:
        with showing_progress("running") as progress:
            run_scenario(
                scenario,
                output,
                backend=backend,
                force=force,
                resume=resume,
                workers=workers,
                scheduler=scheduler,
                batch_scenes=batch_scenes,
                checkpoint_seconds=checkpoint_seconds,
                progress=progress,
            )
    except Stopped as stopped:
        print(stopped, file=sys.stderr)
        raise typer.Exit(128 + stopped.signal_number) from None
    print(summary(output, time.perf_counter() - begun))


def _scenario(inputs: list[str], routes: list[Path]) -> "Scenario":
    from crushform_gpu._inputs.scenario import Scenario, load_scenario
    from crushform_gpu._traffic.spec import traffic_from_files

    named = [
        name
        for name in inputs
        if Path(name).suffix.lower() == ".toml" or not (Path(name).suffix or Path(name).exists())
    ]
    if not named:
        return Scenario(traffic=traffic_from_files([Path(name) for name in inputs], routes))
    if len(inputs) > 1 or routes:
        raise InputError(
            f"{named[0]} is taken as a scenario, which runs alone; name its logs and routes under [traffic]"
        )
    return load_scenario(named[0])


def _with_options(
    scenario: "Scenario", scenes: int | None, seed: int | None, profile: str | None, assignments: list[str]
) -> "Scenario":
    changes: dict[str, Any] = {key: value for key, value in (("scenes", scenes), ("seed", seed)) if value is not None}
    if profile is not None:
        changes |= {"profile": profile, "fleet": [{**dict(fleet), "profile": None} for fleet in scenario.fleet]}
    return scenario.replace(**changes, overrides=_overrides(scenario.overrides, assignments))


def _overrides(earlier: dict[str, Any], assignments: list[str]) -> dict[str, Any]:
    """`profile.stiffness=4`, or `units.door_*.hinge.open_angle=50`. A value is TOML, or else a bare word."""
    overrides = dict(earlier)
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not (name and equals):
            raise InputError(f"--set {assignment}: write NAME=VALUE, as in profile.stiffness=4")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        if name.startswith("units.") and name.count(".") >= 3:
            pattern, group, key = name.removeprefix("units.").rsplit(".", 2)
            overrides.setdefault("units", {}).setdefault(pattern.strip("\"'"), {})[f"{group}.{key}"] = value
        else:
            overrides[name] = value
    return overrides
