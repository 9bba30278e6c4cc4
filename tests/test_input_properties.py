"""However a scenario, a model file or a preset is spoiled, it gives a plan or one short line; and a plan runs."""

import random

import input_mutations as mutations
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import crushform_gpu as cf
from crushform_gpu._inputs.checks import checked_plan
from crushform_gpu._settings.registry import SETTINGS

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

MUTATIONS = list(mutations.every_mutation())
WORDS = sorted({step for place in mutations.places(mutations.FILES) for step in place if isinstance(step, str)})
KEYS = st.sampled_from([*WORDS, *SETTINGS]) | st.text(max_size=5)
VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats() | KEYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=5,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    mutations.write_neighbours(folder)
    return folder


def plan_of(folder, files):
    """None if it is refused, as it should be."""
    try:
        return checked_plan(cf.load_scenario(mutations.write(folder, files)))
    except cf.InputError as error:
        message = str(error)
        assert message.isprintable() and len(message) <= 1000
        assert str(folder) in message
        return None


@pytest.mark.parametrize("name", mutations.FILES)
def test_an_extreme_value_a_wrong_type_or_a_wrong_key_gives_a_plan_or_one_line(folder, name):
    chosen = random.Random(1).sample([own for own in MUTATIONS if own[0][0] == name], 40)
    plans = [plan_of(folder, mutations.mutated(mutations.FILES, *own)) for own in chosen]
    assert None in plans and plan_of(folder, mutations.FILES)


@settings(max_examples=40)
@given(st.sampled_from([place for place in mutations.places(mutations.FILES) if len(place) > 1]), VALUES)
def test_any_value_at_any_place_gives_a_plan_or_one_line(folder, place, value):
    plan = plan_of(folder, mutations.mutated(mutations.FILES, place, value))
    assert plan is None or plan.scene_count >= 1


def test_what_is_accepted_runs_and_is_saved(folder, backend):
    extremes = [own for own in MUTATIONS if own[1] in (1e-300, 1e300, {"normal": [1, 1e308]}, "x" * 70_000)]
    plans = (plan_of(folder, mutations.mutated(mutations.FILES, *own)) for own in random.Random(2).sample(extremes, 99))
    saved = 0
    for plan in filter(None, plans):
        counts = cf.run(plan.scenario, folder / "run.h5", backend=backend, force=True)
        with cf.open_run(folder / "run.h5") as run:
            assert len(run.table("damage")) == counts["vehicles"] > 0
        if (saved := saved + 1) == 3:
            break
    assert saved == 3
