"""The two ways in. Each imports its simulator's packages only when it is called."""

import importlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from crushform_gpu._errors import InputError

if TYPE_CHECKING:
    from crushform_gpu._adapters.tracker import Tracker


def wrap_env(
    env: Any,
    *,
    model: str = "sedan",
    profile: str = "field",
    settings: Mapping[str, Any] | None = None,
    backend: str | None = None,
) -> Any:
    """A Gymnasium wrapper round a highway-env or MetaDrive environment.

    Each step's `info["delta_v"]` is the ego's, and the last step's `info["damage"]` is its settled damage.
    `backend` is by default the one that the process already runs, or else the CPU.
    """
    _require("wrap_env", "gymnasium", 'pip install ".[highway]" or pip install ".[metadrive]"')
    from crushform_gpu._adapters.env_wrapper import DamageWrapper

    return DamageWrapper(env, model=model, profile=profile, settings=settings, backend=backend)


def follow_sumo(
    connection: Any,
    *,
    slots: int = 10_000,
    profile: str = "field",
    settings: Mapping[str, Any] | None = None,
    backend: str = "auto",
) -> "Tracker":
    """A Tracker that every `simulationStep` of a started SUMO updates: of libsumo, traci, or a traci connection.

    `slots` is the most vehicles at once of each model.
    """
    _require("follow_sumo", "traci", 'pip install ".[sumo]"')
    from crushform_gpu._adapters.sumo import SumoTracker

    return SumoTracker(connection, slots, profile=profile, settings=settings, backend=backend)


def _require(function: str, module: str, command: str) -> None:
    try:
        importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{function} needs {module}, which cannot be imported ({error}). In your clone of crushform-gpu: {command}"
        ) from None
