"""What the importer is told, and what it tells."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Overrides:
    """What the user knows. None leaves it to the importer."""

    forward: str | None = None
    up: str | None = None
    unit: str | None = None
    length_m: float | None = None
    mass_kg: float | None = None


@dataclass(frozen=True)
class Finding:
    key: str  # of the model file, dotted
    text: str  # the value and the evidence for it
    is_guess: bool = False
