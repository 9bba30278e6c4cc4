"""`crushform replay`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from crushform_gpu._errors import InputError


def replay(
    words: Annotated[list[str], typer.Argument(metavar="RUN", help="A run file, or a file from World.save.")],
    scenes: Annotated[list[int], typer.Option("--scene", metavar="N...", help="The scenes to play again.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The run file to write.")],
    from_time: Annotated[float, typer.Option("--from", help="Join at this time, in seconds.")] = 0.0,
    interval: Annotated[float | None, typer.Option(help="Seconds between frames: the run's own, or 0.05.")] = None,
    backend: Annotated[str, typer.Option(help="auto (the run's own, if here), cpu, cuda, vulkan or metal.")] = "auto",
    force: Annotated[bool, typer.Option("--force", help="Replace an existing output.")] = False,
) -> None:
    """Play chosen scenes of a run again, with shards and frames."""
    from crushform_gpu._jobs.progress import showing_progress
    from crushform_gpu._jobs.replay import replay as replay_scenes
    from crushform_gpu._runfile.summary import summary

    # An option takes one word, so the 2 and 3 of `--scene 1 2 3` come here as arguments.
    files = [word for word in words if not word.isdecimal()] or words[:1]
    if len(files) > 1:
        raise InputError(f"replay takes one run file and whole scene numbers, not {' and '.join(files)}")
    words.remove(files[0])
    begun = time.perf_counter()
    with showing_progress("replaying") as progress:
        replay_scenes(
            files[0],
            output,
            scene=[*scenes, *map(int, words)],
            from_time=from_time,
            interval=interval,
            backend=backend,
            force=force,
            progress=progress,
        )
    print(summary(output, time.perf_counter() - begun))
