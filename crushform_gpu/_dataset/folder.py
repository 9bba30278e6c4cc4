"""A data set's folder. It is whole once it has `annotations.json`; until then `.pending` has the finished vehicles'."""

import json
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from crushform_gpu._errors import InputError
from crushform_gpu._files import replacing
from crushform_gpu._runfile.faults import reading

_FILES = {  # by the key of an image's entry
    "file_name": "images/{}.jpg",
    "part_mask": "masks/parts/{}.png",
    "damage_mask": "masks/damage/{}.png",
    "depth": "depth/{}.png",
    "undamaged": "undamaged/{}.jpg",
}
_OWN_NAME = re.compile(r"scene\d{6,}_vehicle\d{6,}_view\d{3}\.(jpg|png)")


@dataclass(frozen=True)
class Recipe:
    """All that the files depend on."""

    run: str  # the run file's length and checksum
    version: str
    views: int
    size: tuple[int, int]
    scene: int | None
    vehicle: int | None
    time: float | None
    seed: int
    undamaged: bool


def stem_of(scene: int, vehicle: int) -> str:
    """Of numbers alone, so that no vehicle's name can steer a path."""
    return f"scene{scene:06}_vehicle{vehicle:06}"


def _file_names(undamaged: bool) -> dict[str, str]:
    return {key: name for key, name in _FILES.items() if undamaged or key != "undamaged"}


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self.pending = path, path / ".pending"
        self.annotations, self._recipe = path / "annotations.json", path / "recipe.json"

    def files_of(self, scene: int, vehicle: int, view: int, undamaged: bool) -> dict[str, str]:
        stem = f"{stem_of(scene, vehicle)}_view{view:03}"
        return {key: name.format(stem) for key, name in _file_names(undamaged).items()}

    def differences(self, recipe: Recipe) -> list[str] | None:
        """The keys in which the data set that is here, whole or begun, differs. None if there is none."""
        with reading(self._recipe):
            text = self._recipe.read_bytes() if self._recipe.is_file() else b""
        try:
            earlier = dict(json.loads(text))
        except (ValueError, TypeError):
            return None
        return [key for key, value in json.loads(json.dumps(asdict(recipe))).items() if earlier.get(key) != value]

    def check(self, recipe: Recipe) -> None:
        """Refuse a folder that holds anything but this data set, or a beginning of it."""
        if keys := self.differences(recipe):
            raise InputError(
                f"{self.path} holds a data set that differs in {' and '.join(keys)}; "
                "replace it with --force, or choose another name"
            )
        if keys is None and self.path.is_dir() and any(not entry.name.startswith(".") for entry in self.path.iterdir()):
            raise InputError(f"{self.path} is not empty; write into it with --force, or choose another name")

    def begin(self, recipe: Recipe) -> None:
        """Unless this data set was begun and is unfinished, remove an earlier one's files, and no others."""
        if not self._is_begun(recipe):
            self._recipe.unlink(missing_ok=True)
            self.annotations.unlink(missing_ok=True)
            shutil.rmtree(self.pending, ignore_errors=True)
            for name in _FILES.values():
                for path in self.path.glob(name.format("*")):
                    if _OWN_NAME.fullmatch(path.name):
                        path.unlink()
            with replacing(self._recipe) as temporary:
                temporary.write_text(json.dumps(asdict(recipe), indent=2) + "\n")
        self.pending.mkdir(exist_ok=True)
        for name in _file_names(recipe.undamaged).values():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)

    def _is_begun(self, recipe: Recipe) -> bool:
        return self.differences(recipe) == [] and not self.annotations.exists()

    def finished(self, recipe: Recipe) -> set[str]:
        """The stems of the vehicles that need not be drawn again. A power cut can leave a file empty."""
        found = self.pending.glob("scene*.json") if self._is_begun(recipe) else ()
        return {path.stem for path in found if path.stat().st_size}

    def check_whole(self, stems: list[str], recipe: Recipe) -> None:
        self.tidy()
        for name in _file_names(recipe.undamaged).values():
            found = sum(1 for _ in self.path.glob(name.format("scene*")))
            if (lost := len(stems) * recipe.views - found) > 0:
                place = (self.path / name).parent
                raise InputError(f"{place} has lost {lost:,} of its files; draw the data set again with --force")

    def finish(self, stems: list[str], head: dict[str, Any]) -> Counter[int]:
        """Join the vehicles' annotations, one vehicle in memory at a time. Returns their count by category."""
        counts = Counter[int]()

        def entries() -> Iterator[tuple[int, dict[str, Any]]]:
            lists = (json.loads((self.pending / f"{stem}.json").read_bytes()) for stem in stems)
            return enumerate((entry for own in lists for entry in own), 1)

        def annotations() -> Iterator[dict[str, Any]]:
            for image, entry in entries():
                for annotation in entry["annotations"]:
                    counts[annotation["category_id"]] += 1
                    yield {"id": counts.total(), "image_id": image} | annotation

        images = ({"id": number} | entry["image"] for number, entry in entries())
        with replacing(self.annotations, durable=True) as temporary, temporary.open("w") as file:
            file.write(json.dumps(head).removesuffix("}"))
            for key, items in (("images", images), ("annotations", annotations())):
                file.write(f',\n"{key}": [')
                file.writelines(
                    ("," * bool(n) + "\n" + json.dumps(i, separators=(",", ":")) for n, i in enumerate(items))
                )
                file.write("]")
            file.write("}\n")
        self.tidy()
        return counts

    def tidy(self) -> None:
        shutil.rmtree(self.pending, ignore_errors=True)
        for partial in self.path.glob(".*.partial.json"):
            partial.unlink()
