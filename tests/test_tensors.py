"""DLPack and CUDA-array tensors, in and out. Those of PyTorch, CuPy and JAX are tried where these have a GPU."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest

import crushform_gpu as cf
from crushform_gpu._tables.reader import ARRAYS
from crushform_gpu.kernels.records import ints
from crushform_gpu.kernels.tables import Table
from crushform_gpu.kernels.tensors import CudaTensor, taken

pytestmark = pytest.mark.cuda
TWO = [cf.Fleet(posed=True, count=2)]


class OnlyDLPack:
    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, *arguments, **options):
        return self.tensor.__dlpack__(*arguments, **options)

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()


class OnlyInterface:
    def __init__(self, tensor):
        self.tensor, self.__cuda_array_interface__ = tensor, tensor.__cuda_array_interface__


@pytest.fixture
def on_gpu(backend, make_world):
    """An array as a CUDA tensor, with the strides that it has as a view."""
    if backend != "cuda":
        pytest.skip("CRUSHFORM_TEST_BACKEND is not cuda")
    make_world()

    def upload(values):
        values = np.asarray(values)
        whole = values if values.base is None else values.base
        table = Table(ints()).lend(np.frombuffer(whole.tobytes("A") + bytes(8 - whole.nbytes % 4), np.int32))
        address = table.buffer.address + values.ctypes.data - whole.ctypes.data
        return CudaTensor(address, values.shape, values.strides, values.dtype, table)

    return upload


def crossing(tick, scenes=6):
    """The keywords of two cars a scene that meet at a junction: some transposed, reversed or broadcast."""
    along = -9 + tick * np.linspace(1, 1.6, scenes)[:, None] * np.array([1, 1.05])
    present = np.ones((scenes, 3), bool)
    present[2, 2] = False
    return {
        "x_m": np.where(present[:, 1:], 5e6 + along * [1, 0], np.nan),
        "y_m": np.asfortranarray(along * [0, 1], np.float32),
        "yaw_deg": np.array([450, 0])[::-1],
        "present": present[:, 1:],
        "length_m": np.linspace(4, 5, scenes),
        "mass_kg": np.array([[0, 1900]], np.int32),
    }


def played(world, convert, **keys):
    for tick in range(10):
        world.set_poses(**{name: convert(value) for name, value in crossing(tick).items()} | keys)
        world.step(6)
    assert len(world.table("hits")) >= 10
    return world


def same(one, other):
    for name in ("hits", "vehicles"):
        pd.testing.assert_frame_equal(one.table(name), other.table(name), check_exact=True)


def test_a_dlpack_tensor_on_the_host_is_an_array(make_world):
    same(played(make_world(scenes=6, fleet=TWO), OnlyDLPack), played(make_world(scenes=6, fleet=TWO), np.asarray))


@pytest.mark.parametrize("protocol", [OnlyDLPack, OnlyInterface])
def test_cuda_tensors_pose_as_arrays_do_and_replay(make_world, on_gpu, protocol, tmp_path):
    keys = {"width_m": np.array([1.7, 1.9])}
    world = played(make_world(scenes=6, fleet=TWO), lambda values: protocol(on_gpu(values)), **keys)
    same(world, played(make_world(scenes=6, fleet=TWO), np.asarray, **keys))
    world.save(tmp_path / "world.h5")
    assert cf.replay(tmp_path / "world.h5", tmp_path / "again.h5", scene=1, backend="cuda")["vehicle_hit"] >= 2


def test_every_call_takes_cuda_tensors(make_world, on_gpu):
    worlds = [make_world(scenes=3, fleet=[cf.Fleet(count=2), cf.Fleet(posed=True)]) for _ in range(2)]
    for world, own in zip(worlds, (on_gpu, np.asarray), strict=True):
        world.apply_hits(scene=own([2, 0]), vehicle=own(1), target="front", delta_v=own(np.float16([9, 12])))
        world.drive(throttle=own([[1, 0.5, 0]]), steer=0.2)
        world.drive(scene=own([1, 0, 1]), vehicle=0, throttle=own([0.1, -1, 0.3]))
        world.set_poses(scene=[2], vehicle=[1], x_m=own([40.0]), y_m=own(np.int16([9])), yaw_deg=0, vx=own(3.0), vy=0)
        world.step(20)
        world.reset(scene=own([0]), seed=own([4]))
    same(*worlds)
    assert worlds[0].array("vx")[1:, :2].all()


def test_a_bad_number_in_a_tensor_leaves_out_its_row_with_a_notice(make_world, on_gpu, caplog):
    world = make_world(scenes=4, fleet=[cf.Fleet(posed=True)])
    with pytest.raises(cf.InputError, match="y_m"):
        world.set_poses(x_m=on_gpu(np.zeros(4)), y_m=np.inf, yaw_deg=0)
    world.set_poses(x_m=on_gpu([1, np.nan, 1e9, -np.inf]), y_m=0, yaw_deg=0)
    world.step()
    assert world.array("present").ravel().tolist() == [True, False, False, False]
    assert world.counts["rows_refused"] == 3 and "left out" in caplog.text


def test_arrays_on_the_device_are_those_of_the_host(make_world, backend):
    world = played(make_world(scenes=6, fleet=TWO), np.asarray)
    for _ in range(2):
        world.apply_hits(scene=[1, 4], vehicle=[1, 0], target="left", delta_v=25)
        world.step()
        for name in (*ARRAYS, "step_delta_v"):
            tensor = taken(name, OnlyDLPack(world.array(name, on_device=True)))
            values = tensor.on_host() if backend == "cuda" else tensor
            np.testing.assert_allclose(values, world.array(name), rtol=0, atol=1e-3, err_msg=name, strict=True)
        world.repair(scene=[0, 1])
    with pytest.raises(cf.InputError, match="unknown array"):
        world.array("", on_device=True)


def test_an_array_on_the_device_lives_as_long_as_what_took_it(make_world, on_gpu):
    with make_world(fleet=[cf.Fleet(position_m=(7, 0))]) as world:
        tensor = world.array("x_m", on_device=True)
    memory, other = weakref.ref(tensor.owner), taken("x_m", OnlyDLPack(tensor))
    del tensor
    gc.collect()
    assert other.on_host() == 7 and memory()
    del other
    assert not memory()


@pytest.mark.parametrize("library", ["torch", "cupy", "jax"])
def test_a_real_librarys_tensors(make_world, on_gpu, monkeypatch, library):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    module = pytest.importorskip("jax.numpy" if library == "jax" else library)
    if library == "torch" and not module.cuda.is_available():
        pytest.skip("PyTorch has no GPU")

    def convert(values):
        if library == "jax" and values.dtype == float:  # which it would round
            return values
        return module.asarray(values.copy(), **({"device": "cuda"} if library == "torch" else {}))

    world = played(make_world(scenes=6, fleet=TWO), convert)
    same(world, played(make_world(scenes=6, fleet=TWO), np.asarray))
    for name in ("max_dent_cm", "present", "hits", "vx"):
        tensor = module.from_dlpack(world.array(name, on_device=True))
        assert tensor.__dlpack_device__()[0] == 2
        np.testing.assert_allclose(tensor.tolist(), world.array(name), atol=1e-3)
