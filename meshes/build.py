"""Builds the shipped meshes: python -m crushform_gpu.meshes.build [FOLDER]"""

import argparse
from pathlib import Path

from crushform_gpu.meshes import bus, debris, roadside, sedan, van
from crushform_gpu.meshes.gltf import Piece, in_gltf_space, to_glb


def build_all() -> dict[str, list[Piece]]:
    """Each file's name, less .glb, and its pieces as they are stored."""
    in_cm = {"sedan": sedan.build, "van": van.build, "bus": bus.build, "tree": roadside.tree, "pole": roadside.pole}
    slabs = {f"shard_{number}": debris.slab(number) for number in range(1, len(debris.SLAB_OUTLINES) + 1)}
    return {name: in_gltf_space(build()) for name, build in in_cm.items()} | slabs | {"granule": debris.granule()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Build the shipped meshes.")
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parent)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, pieces in build_all().items():
        size = (folder / f"{name}.glb").write_bytes(to_glb(pieces))
        print(f"{name}.glb: {sum(len(piece.sheet.faces) for piece in pieces):,} triangles, {size:,} bytes")


if __name__ == "__main__":
    main()
