"""`crushform fit`."""

from pathlib import Path
from typing import Annotated

import typer

from crushform_gpu._errors import InputError

_TABLE = "A CSV of frontal barrier tests (speed_kmh, c1_mm to c6_mm), or of field crashes (delta_v_kmh, side, ...)."


def fit(
    tests: Annotated[Path, typer.Argument(help=_TABLE)],
    output: Annotated[Path, typer.Option("--output", "-o", help="The profile to write.")] = Path("profile.toml"),
    model: Annotated[str, typer.Option(help="The vehicle to crash: a shipped model, a .toml or a mesh.")] = "sedan",
    backend: Annotated[str, typer.Option(help="auto, cpu, cuda, vulkan or metal.")] = "auto",
    note: Annotated[str, typer.Option(help="A comment for the profile, such as where the tests come from.")] = "",
    force: Annotated[bool, typer.Option("--force", help="Replace an existing output.")] = False,
    body: Annotated[str | None, typer.Option(help="Of field crashes: the body to fit, or all. By default car.")] = None,
    hold_out: Annotated[
        str | None, typer.Option(help="Of field crashes: the years to score on, as 2012,2017. By default the latest.")
    ] = None,
) -> None:
    """Fit a profile to barrier tests or to investigated crashes, by running them in the engine."""
    from crushform_gpu._files import check_output, replacing
    from crushform_gpu._jobs.barrier_table import read_barrier_tests
    from crushform_gpu._jobs.field_table import is_field_table
    from crushform_gpu._jobs.fit import fit_profile
    from crushform_gpu._jobs.fit_text import error_lines, profile_text

    if output.suffix.lower() != ".toml":
        raise InputError(f"{output}: a profile is written as .toml")
    check_output(output, force)
    if is_field_table(tests):
        from crushform_gpu._jobs.field_job import fit_to_field

        field = fit_to_field(tests, model, backend, body, hold_out)
        text = profile_text(tests, field.model_name, note, field.summary, field.profile)
        lines = [*field.by_band, *field.summary]
    else:
        if body is not None or hold_out is not None:
            raise InputError(f"{tests}: --body and --hold-out are for field crashes, and these are barrier tests")
        found = fit_profile(read_barrier_tests(tests), model, backend)
        text = profile_text(tests, found.model_name, note, error_lines(found), found.profile)
        lines = [", ".join(f"{key} = {value:g}" for key, value in found.profile.items()), *error_lines(found)]
    with replacing(output) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")
    print(*lines, f"wrote {output}; use it with --profile {output}", sep="\n")
