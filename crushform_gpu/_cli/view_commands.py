"""`crushform info`, `report`, `render`, `export` and `dataset`."""

import json
from pathlib import Path
from typing import Annotated

import typer

RunFile = Annotated[Path, typer.Argument(help="A run file.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an existing output.")]


def info(
    source: Annotated[str, typer.Argument(help="A run file, a shipped model, a model file or a mesh file.")],
    as_json: Annotated[bool, typer.Option("--json", help="An object, for programs.")] = False,
) -> None:
    """Describe a run or a model."""
    from crushform_gpu._runfile.run import open_run
    from crushform_gpu._views import overview

    if overview.names_a_model(source):
        from crushform_gpu._inputs.model_file import load_model

        facts = overview.model_facts(load_model(source))
        text = overview.model_text(facts)
    else:
        with open_run(source) as opened, opened._file.blamed():
            facts = overview.run_facts(opened)
            text = overview.run_text(facts)
    print(json.dumps(facts, indent=2) if as_json else text)


def report(
    run: RunFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="An .html file.")] = Path("report.html"),
    scene: Annotated[int | None, typer.Option(help="A scene to list and show; by default the worst vehicle's.")] = None,
    force: Force = False,
) -> None:
    """Write one page about a run that works offline."""
    from crushform_gpu._report.page import report as write

    write(run, output, scene=scene, force=force)
    print(f"wrote {output} ({output.stat().st_size / 1e6:.1f} MB)")


def render(
    run: RunFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .png picture, or a .gif or .mp4 film.")],
    scene: Annotated[int | None, typer.Option(help="By default the first that has what is asked for.")] = None,
    vehicle: Annotated[int | None, typer.Option(help="Frame this vehicle; by default the damaged ones.")] = None,
    time: Annotated[
        float | None, typer.Option(help="A recorded time [s], or a film's end; by default the end.")
    ] = None,
    start: Annotated[float | None, typer.Option("--from", help="A film's start [s].")] = None,
    speed: Annotated[float | None, typer.Option(help="A film's pace: 0.25 is slow motion.  [default: 1]")] = None,
    color: Annotated[str, typer.Option(help="material, vehicle (a paint each) or displacement.")] = "material",
    debug: Annotated[bool, typer.Option("--debug", help="Draw the lattice and recent hits.")] = False,
    others: Annotated[
        bool | None, typer.Option("--others/--alone", help="With --vehicle; by default a film has the others.")
    ] = None,
    azimuth: Annotated[float | None, typer.Option(help="Where the camera stands [degrees from +x].")] = None,
    elevation: Annotated[float | None, typer.Option(help="The camera's height [degrees], 0 to 90.")] = None,
    zoom: Annotated[float, typer.Option(help="Above 1 is closer.")] = 1.0,
    size: Annotated[str | None, typer.Option(help="WIDTHxHEIGHT.  [default: 1280x720; a film 768x432]")] = None,
    force: Force = False,
) -> None:
    """Draw a vehicle or a scene, or film a crash. It needs no display and no GPU."""
    from crushform_gpu._views.render import render as draw

    line = draw(
        run, output, scene=scene, vehicle=vehicle, time=time, start=start, speed=speed, color=color, debug=debug,
        others=others, azimuth=azimuth, elevation=elevation, zoom=zoom, size=size, force=force,
    )  # fmt: skip
    print(line)


def export(
    run: RunFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .glb, .obj, .ply or .vtkhdf file, or a folder.")],
    scene: Annotated[int | None, typer.Option(help="By default the first; for a folder, every one.")] = None,
    vehicle: Annotated[
        int | None, typer.Option(help="By default the scene's most damaged; for a folder or vtkhdf, every one.")
    ] = None,
    time: Annotated[float | None, typer.Option(help="A recorded time [s]; by default the end, for vtkhdf all.")] = None,
    parts: Annotated[str | None, typer.Option(help="posed (as they hang or lie; the default) or closed.")] = None,
    file_format: Annotated[
        str | None, typer.Option("--format", help="glb, obj, ply or vtkhdf; by default the suffix, or glb.")
    ] = None,
    damaged_only: Annotated[bool, typer.Option("--damaged-only", help="Leave out vehicles with no damage.")] = False,
    marks: Annotated[
        bool, typer.Option(help="Bake scratches, creases, cracks and smashed lamps into textures.")
    ] = True,
    force: Force = False,
) -> None:
    """Write dented meshes with labels, or lattices and shards over time for ParaView."""
    from crushform_gpu._views.export import export as write

    line = write(
        run, output, scene=scene, vehicle=vehicle, time=time, parts=parts, format=file_format,
        damaged_only=damaged_only, marks=marks, force=force,
    )  # fmt: skip
    print(line)


def dataset(
    run: RunFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder.")],
    views: Annotated[int, typer.Option(help="Pictures of each damaged vehicle.")] = 4,
    size: Annotated[str, typer.Option(help="WIDTHxHEIGHT, or one number for a square.")] = "512",
    scene: Annotated[int | None, typer.Option(help="By default every one.")] = None,
    vehicle: Annotated[int | None, typer.Option(help="By default every damaged one.")] = None,
    time: Annotated[float | None, typer.Option(help="A recorded time [s]; by default the end.")] = None,
    seed: Annotated[
        int | None, typer.Option(help="Of cameras, paint, light and scenery; by default the run's.")
    ] = None,
    undamaged: Annotated[bool, typer.Option("--undamaged", help="Also write each picture with no damage.")] = False,
    workers: Annotated[int, typer.Option(help="Deal the vehicles to this many processes.")] = 1,
    force: Annotated[bool, typer.Option("--force", help="Replace a data set that is there.")] = False,
) -> None:
    """Write labelled pictures of the damaged vehicles, in COCO's format. After a kill, the same command goes on."""
    from crushform_gpu._dataset.job import dataset as write
    from crushform_gpu._jobs.progress import showing_progress
    from crushform_gpu._jobs.stopping import Stopped

    try:
        with showing_progress("drawing") as progress:
            line = write(
                run, output, views=views, size=size, scene=scene, vehicle=vehicle, time=time, seed=seed,
                undamaged=undamaged, workers=workers, force=force, progress=progress,
            )  # fmt: skip
    except Stopped as stopped:
        typer.echo(stopped, err=True)
        raise typer.Exit(128 + stopped.signal_number) from None
    print(line)
