"""`crushform fit`."""

from pathlib import Path
from typing import Annotated

import typer

from crushform_gpu._errors import InputError


def fit(
    tests: Annotated[Path, typer.Argument(help="A CSV of frontal barrier tests, with speed_kmh and c1_mm to c6_mm.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The profile to write.")] = Path("profile.toml"),
    model: Annotated[str, typer.Option(help="The vehicle to crash: a shipped model, a .toml or a mesh.")] = "sedan",
    backend: Annotated[str, typer.Option(help="auto, cpu, cuda, vulkan or metal.")] = "auto",
    note: Annotated[str, typer.Option(help="A comment for the profile, such as where the tests come from.")] = "",
    force: Annotated[bool, typer.Option("--force", help="Replace an existing output.")] = False,
) -> None:
    """Fit a dent profile to measured crush, by running the barrier tests in the engine."""
    from crushform_gpu._files import check_output, replacing
    from crushform_gpu._jobs.barrier_table import read_barrier_tests
    from crushform_gpu._jobs.fit import fit_profile
    from crushform_gpu._jobs.fit_text import error_lines, profile_text

    if output.suffix.lower() != ".toml":
        raise InputError(f"{output}: a profile is written as .toml")
    check_output(output, force)
    found = fit_profile(read_barrier_tests(tests), model, backend)
    with replacing(output) as temporary:
        temporary.write_text(profile_text(found, note), encoding="utf-8", newline="\n")
    print(", ".join(f"{key} = {value:g}" for key, value in found.profile.items()))
    print(*error_lines(found), f"wrote {output}; use it with --profile {output}", sep="\n")
