"""`crushform export`: one vehicle into a file, many into a folder, or a scene over time for ParaView."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError, unknown_name
from crushform_gpu._files import check_output, replacing, require_disk, unwritable, write_csv
from crushform_gpu._runfile.run import Run
from crushform_gpu._runfile.summary import counted
from crushform_gpu._views.mesh_files import mesh_files
from crushform_gpu._views.opening import FilePath, opened, output_path
from crushform_gpu._views.paraview import write_vtkhdf
from crushform_gpu._views.progress import tracked
from crushform_gpu._views.rows import bodies_of, default_scene, frame_times, name_of, worst_first
from crushform_gpu._views.wreck import read_wrecks

FORMATS = ("glb", "obj", "ply", "vtkhdf")


def export(
    run: Run | FilePath,
    output: FilePath,
    *,
    scene: int | None = None,
    vehicle: int | None = None,
    time: float | None = None,
    parts: str | None = None,
    format: str | None = None,
    damaged_only: bool = False,
    marks: bool = True,
    force: bool = False,
) -> str:
    """Write dented meshes with labels, or a file for ParaView, as `crushform export` does. Returns what it prints."""
    if parts not in (None, "posed", "closed"):
        raise unknown_name("--parts", parts, ("posed", "closed"))
    path = output_path(output)
    file_format, is_folder = _format_of(path, format)
    if file_format == "vtkhdf" and (parts is not None or not marks):
        raise InputError("--parts and --no-marks are for meshes, and vtkhdf holds lattices and shards only")
    with opened(run, path) as source:
        (_check_folder if is_folder else check_output)(path, force)
        is_frame = source._frame(time, None) is not None
        if scene is None and not is_folder:
            scene = default_scene(source, is_frame or (file_format == "vtkhdf" and time is None))
        bodies = bodies_at(source, scene, vehicle, time)
        damaged = worst_first(source, bodies, time)
        if damaged_only:
            bodies = np.sort(damaged)
        if not len(bodies):
            raise InputError(f"there is no {'damaged ' * damaged_only}vehicle to export")

        if is_folder:
            _write_folder(source, bodies, time, parts != "closed", marks, file_format, path)
            return f"wrote {len(bodies):,} {file_format} file{'s' * (len(bodies) != 1)} and index.csv in {path}"
        assert scene is not None
        if file_format == "vtkhdf":
            times = frame_times(source, scene) if time is None else np.array([time if is_frame else source.time])
            with replacing(path) as temporary:
                write_vtkhdf(source, bodies, times, temporary)
            contents = f"{counted(len(bodies), 'vehicle')}, {counted(len(times), 'step in time')}"
            return f"wrote {path}: scene {scene}, {contents}"
        wreck = next(read_wrecks(source, damaged[:1] if len(damaged) else bodies[:1], time, parts != "closed"))
        files = mesh_files(wreck, name_of(source, wreck.body), path.name, file_format, marks)
        _write_together(files, path.parent, force)
        return f"wrote {path}: scene {scene}, vehicle {source._population.vehicle[wreck.body]}"


def bodies_at(run: Run, scene: int | None, vehicle: int | None, time: float | None) -> Array:
    """Those that the numbers pick. With no scene, a frame's time picks among the scenes that have frames."""
    bodies = bodies_of(run, scene, vehicle)
    if scene is None and run._frame(time, None) is not None:
        return bodies[np.isin(run._population.scene[bodies], run._file["frames/scenes"][()])]
    return bodies


def _format_of(output: Path, asked: str | None) -> tuple[str, bool]:
    """The format, and whether the output is a folder."""
    if asked is not None and asked not in FORMATS:
        raise unknown_name("format", asked, FORMATS)
    suffix = output.suffix.lower().removeprefix(".")
    if suffix in FORMATS and not output.is_dir():
        if asked not in (None, suffix):
            raise InputError(f"{output}: the name says {suffix}, but --format says {asked}")
        return suffix, False
    if asked == "vtkhdf":
        raise InputError(f"{output}: vtkhdf is one file for a scene; give it a name that ends in .vtkhdf")
    if suffix.isalpha() and not output.is_dir():
        raise InputError(f"{output}: name a .glb, .obj, .ply or .vtkhdf file, or a folder with no suffix")
    return asked or "glb", True


def _check_folder(folder: Path, force: bool) -> None:
    if not folder.exists():
        check_output(folder, force)
    elif not folder.is_dir():
        raise InputError(f"{folder}: this is a file; name a folder, or a .glb, .obj, .ply or .vtkhdf file")
    elif any(folder.iterdir()) and not force:
        raise InputError(f"{folder} is not empty; write into it with --force, or choose another name")


def _write_together(files: dict[str, bytes], folder: Path, force: bool) -> None:
    """No file takes its place until all have been written."""
    changed = {folder / name: data for name, data in files.items() if not _holds(folder / name, data)}
    for path in changed:
        check_output(path, force)
    with ExitStack() as stack:
        for path, data in reversed(changed.items()):
            stack.enter_context(replacing(path)).write_bytes(data)


def _holds(path: Path, data: bytes) -> bool:
    """Vehicles of one model share their textures."""
    return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data


def _write_folder(
    run: Run, bodies: Array, time: float | None, posed: bool, marks: bool, file_format: str, folder: Path
) -> None:
    """Files are named by numbers alone, so no vehicle's name can steer one. Other files in the folder stay."""
    population = run._population
    scenes = np.unique(population.scene[bodies])
    index = run.table("damage", time=time, scene=scenes)
    index = index[np.isin(population.in_scenes(population.local(scenes)), bodies)].copy()
    numbers = zip(index["scene"], index["vehicle"], strict=True)
    index.insert(0, "file", [f"scene{scene:06}_vehicle{vehicle:06}.{file_format}" for scene, vehicle in numbers])
    try:
        home = folder if folder.is_dir() else folder.parent  # on the same disk, so that files move by renaming
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=home) as scratch:
            wrecks = tracked(read_wrecks(run, bodies, time, posed), len(bodies), "exporting")
            for wreck, name, file_name in zip(wrecks, index["name"], index["file"], strict=True):
                files = mesh_files(wreck, name, file_name, file_format, marks)
                if wreck.body == bodies[0]:
                    advice = "choose fewer with --scene, --vehicle or --damaged-only"
                    require_disk(folder, len(files[file_name]) * len(bodies), InputError, advice)
                for written, data in files.items():
                    Path(scratch, written).write_bytes(data)
            write_csv(index, Path(scratch, "index.csv"))
            folder.mkdir(exist_ok=True)
            for path in sorted(Path(scratch).iterdir(), key=lambda path: path.name == "index.csv"):
                path.replace(folder / path.name)
    except OSError as error:
        raise unwritable(folder, error, "index.csv, which comes last, was not written") from None
