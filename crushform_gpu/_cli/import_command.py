"""`crushform import`: from a mesh file to an editable model file."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from crushform_gpu._errors import InputError
from crushform_gpu._files import check_output, replacing, usable_path


def import_mesh(
    mesh: Annotated[Path, typer.Argument(help="A GLB, glTF, OBJ, DAE, STL, PLY or OFF file.")],
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="The model file to write. Default: the mesh's name, here.")
    ] = None,
    forward: Annotated[str | None, typer.Option(help="The mesh's axis that the nose points along, such as -y.")] = None,
    up: Annotated[str | None, typer.Option(help="The mesh's axis that points up, such as +z.")] = None,
    length_m: Annotated[float | None, typer.Option(help="The true length, in metres.")] = None,
    unit: Annotated[str | None, typer.Option(help="The mesh's unit: m, cm, mm, inch or foot.")] = None,
    mass_kg: Annotated[float | None, typer.Option(help="The vehicle's mass. Default: from its size.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing model file.")] = False,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Meshes to leave out, such as 'Stand*', or a node; may be repeated."),
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Meshes that must not be left out; may be repeated.")
    ] = None,
    vehicle: Annotated[int | None, typer.Option(metavar="N", help="Which of the file's vehicles. Default: 1.")] = None,
) -> None:
    """Write a model file for a vehicle mesh, with its axes, unit, wheels, panes and hinged parts."""
    # Imported here so that `--help` stays quick.
    from crushform_gpu._importer.findings import Overrides
    from crushform_gpu._importer.model_text import model_text
    from crushform_gpu._importer.survey import survey
    from crushform_gpu._models.assembly import SIZE_RANGE_CM
    from crushform_gpu._models.model_spec import axis_name, unit_name

    output = output or Path(f"{mesh.stem}.toml")
    if output.suffix.lower() != ".toml":
        raise InputError(f"{output}: the name of a model file ends in .toml")
    check_output(output, force)
    usable_path(mesh)
    names = {}
    for flag, text, checked in (("forward", forward, axis_name), ("up", up, axis_name), ("unit", unit, unit_name)):
        try:
            names[flag] = None if text is None else checked(text)
        except InputError as error:
            raise InputError(f"--{flag}: {error}") from None
    for flag, number, most in (("length-m", length_m, SIZE_RANGE_CM[1] / 100), ("mass-kg", mass_kg, 1e6)):
        if number is not None and not 0 < number <= most:
            raise InputError(f"--{flag}: it must be above 0 and at most {most:,.0f}, not {number:g}")
    if names["forward"] and names["up"] and names["forward"][1] == names["up"][1]:
        raise InputError(f"--forward={forward} and --up={up} must be different axes")
    if unit and length_m:
        raise InputError("give either --unit or --length-m, not both")
    if vehicle is not None and vehicle < 1:
        raise InputError(f"--vehicle: they are numbered from 1, so it cannot be {vehicle}")

    patterns = tuple(ignore or ()), tuple(keep or ())
    draft = survey(mesh, Overrides(names["forward"], names["up"], names["unit"], length_m, mass_kg, *patterns, vehicle))
    with replacing(output) as temporary:
        temporary.write_text(model_text(draft, _reference(mesh, output)), encoding="utf-8")

    model = draft.model
    typer.echo(
        f"{mesh.name}: {' x '.join(f'{side:.0f}' for side in model.size_cm)} cm, "
        f"panes: {len(model.panes)}, hinged parts: {len(model.parts)}"
    )
    width = max(len(finding.key) for finding in draft.findings)
    for title, is_guess in (("Found", False), ("Only guessed", True)):
        rows = [f"  {found.key:<{width}}  {found.text}" for found in draft.findings if found.is_guess == is_guess]
        if rows:
            typer.echo("\n".join([f"{title}:", *rows]))
    typer.echo(f"Wrote {output}. Edit it, or overrule a guess with --forward, --up, --unit, --length-m or --mass-kg.")


def _reference(mesh: Path, output: Path) -> str:
    """The mesh's path from the model file's folder, so that the two can move together."""
    whole = mesh.parent.resolve() / mesh.name
    with suppress(ValueError):  # on Windows, no path leads from one drive to another
        return Path(os.path.relpath(whole, output.parent.resolve())).as_posix()
    return whole.as_posix()
