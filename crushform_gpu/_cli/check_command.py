"""`crushform check`."""

import sys
from typing import Annotated

import typer


def check(
    backends: Annotated[
        list[str] | None,
        typer.Option("--backend", help="cpu, cuda, vulkan or metal; may be repeated. By default, all that are here."),
    ] = None,
    timeout: Annotated[float, typer.Option(help="Seconds to wait for a backend before it counts as hung.")] = 300,
) -> None:
    """Test each backend of this machine against the CPU, and time it."""
    from crushform_gpu._check.check import check as check_backends
    from crushform_gpu._check.text import report

    results = check_backends(backends or [], timeout, lambda doing: print(doing, file=sys.stderr, flush=True))
    print(report(results))
    if any(result.is_bad for result in results):
        raise typer.Exit(1)
