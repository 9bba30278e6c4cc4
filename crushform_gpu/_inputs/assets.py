"""Everything that a scenario names outside itself, read once. A run file carries a copy, so it stands alone."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from crushform_gpu._models.model import Mesh, Model
from crushform_gpu._settings.layers import read_preset
from crushform_gpu._traffic.scene import TrafficScene

if TYPE_CHECKING:
    from crushform_gpu._inputs.hit_log import HitLog

FIRST_TRAFFIC_PROFILE = "nhtsa"  # that of a run which format 1 began


@dataclass
class Assets:
    """The readers are imported on a miss, so that opening a run file never pays for them."""

    models: dict[str, Model] = field(default_factory=dict)
    presets: dict[str, dict[str, Any]] = field(default_factory=dict)  # by "group:reference"
    props: dict[str, tuple[Mesh, ...]] = field(default_factory=dict)  # by "shard:reference" or "trunk:reference"
    hit_log: "HitLog | None" = None
    traffic: list[TrafficScene] = field(default_factory=list)
    traffic_profile: str = "field"  # where the scenario names none

    def model(self, reference: str) -> Model:
        if reference not in self.models:
            from crushform_gpu._inputs.model_file import load_model

            self.models[reference] = load_model(reference)
        return self.models[reference]

    def preset(self, group: str, reference: str) -> dict[str, Any]:
        key = f"{group}:{reference}"
        if key not in self.presets:
            self.presets[key] = read_preset(group, reference)
        return self.presets[key]

    def prop(self, use: str, reference: str) -> tuple[Mesh, ...]:
        key = f"{use}:{reference}"
        if key not in self.props:
            from crushform_gpu._models.props import load_prop, load_trunk_prop

            self.props[key] = load_trunk_prop(reference) if use == "trunk" else load_prop(reference)
        return self.props[key]
