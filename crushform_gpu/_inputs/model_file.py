"""Finding and loading a model: a shipped one, a model file or a mesh file."""

import logging
from functools import cache
from importlib.resources import files
from pathlib import Path

from crushform_gpu._errors import InputError, at_key, unknown_name
from crushform_gpu._files import usable_path
from crushform_gpu._models.assembly import assemble
from crushform_gpu._models.mesh_reading import MESH_SUFFIXES, read_mesh_file
from crushform_gpu._models.model import Model
from crushform_gpu._models.model_spec import parse_spec
from crushform_gpu._text.toml_file import read_toml


def shipped_models() -> list[str]:
    return sorted(path.stem for path in _shipped_folder().glob("*.toml"))


def load_model(reference: str, base: Path | None = None) -> Model:
    """The shipped model of that name, or else the model file or mesh file at that path, relative to `base`."""
    name = reference.strip().lower()
    if name in shipped_models():
        return _load_shipped(name)
    path = (base or Path()) / _at_home(reference)
    if not path.suffix:
        raise unknown_name("model", reference, shipped_models())
    if not usable_path(path).is_file():
        raise _no_such_file(path, "")
    return _load_model_file(path, None) if path.suffix.lower() == ".toml" else _load_mesh(path)


@cache
def _load_shipped(name: str) -> Model:
    """Kept, since a program may make many worlds, and these files do not change under it."""
    return _load_model_file(_shipped_folder() / f"{name}.toml", Path(str(files("crushform_gpu.meshes"))))


def _at_home(written: str) -> Path:
    """A ~ that begins no user's name is part of a file's."""
    try:
        return Path(written).expanduser()
    except (RuntimeError, ValueError):
        return Path(written)


def _shipped_folder() -> Path:
    return Path(str(files("crushform_gpu.presets"))) / "models"


def _load_model_file(path: Path, mesh_folder: Path | None) -> Model:
    spec = parse_spec(read_toml(path), path)
    written = _at_home(spec.mesh.replace("\\", "/"))
    mesh_path = mesh_folder / written.name if mesh_folder else path.parent / written
    with at_key(path, "mesh"):
        usable_path(mesh_path)
    if not mesh_path.is_file():
        raise _no_such_file(mesh_path, f"{path}: mesh")
    return assemble(spec, read_mesh_file(mesh_path).all_pieces, path)


def _load_mesh(path: Path) -> Model:
    # The importer needs SciPy, which is slow to import.
    from crushform_gpu._importer.survey import survey

    draft = survey(path)
    if guesses := [f"{finding.key}: {finding.text}" for finding in draft.findings if finding.is_guess]:
        logging.getLogger("crushform_gpu").warning(
            "%s: guessed %s. To check or change this, write a model file with `crushform import`.",
            path,
            "; ".join(guesses),
        )
    return draft.model


def _no_such_file(path: Path, where: str) -> InputError:
    beside = [other.name for other in path.parent.glob("*") if other.suffix.lower() in (".toml", *MESH_SUFFIXES)]
    prefix = f"{where}: " if where else ""
    return (
        unknown_name("file", path.name, beside, f"{prefix}{path}")
        if beside
        else InputError(f"{prefix}{path}: no such file")
    )
