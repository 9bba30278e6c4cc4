"""Other libraries' tensors on an NVIDIA GPU, and ours for them: by DLPack or the CUDA array interface, with no copy."""

import ctypes
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu._errors import InputError
from crushform_gpu.kernels import cuda

_DL_CUDA, _DL_MANAGED = 2, 13
_DL_KINDS = {0: "i", 1: "u", 2: "f", 6: "b"}
_OUR_STREAM = 1  # the legacy default one, as both protocols number it


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_capsule_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _opened(capsule: Any) -> _DLTensor:
    return _DLTensor.from_address(_capsule_address(capsule, b"dltensor"))


def _packed_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * int(np.prod(shape[axis + 1 :])) for axis in range(len(shape)))


@dataclass(frozen=True)
class CudaTensor:
    """Work on the default stream may read it. `owner` keeps its memory alive."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # [bytes]
    dtype: np.dtype[Any]
    owner: Any

    @classmethod
    def packed(cls, address: int, shape: tuple[int, ...], dtype: np.dtype[Any], owner: Any) -> "CudaTensor":
        return cls(address, shape, _packed_strides(shape, dtype.itemsize), dtype, owner)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def with_last_axes(self, count: int) -> "CudaTensor":
        return replace(self, shape=self.shape + (1,) * count, strides=self.strides + (0,) * count)

    def extent(self) -> tuple[int, int]:
        """The address of its first byte, and the one after its last."""
        reaches = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        first = self.address + sum(min(reach, 0) for reach in reaches)
        return first, first + sum(map(abs, reaches)) + self.dtype.itemsize

    def on_host(self) -> Array:
        """A copy, which waits for the device."""
        if 0 in self.shape:
            return np.zeros(self.shape, self.dtype)
        first, end = self.extent()
        copied = np.empty(end - first, np.uint8)
        cuda.download_bytes(copied.ctypes.data, first, end - first)
        return np.ndarray(self.shape, self.dtype, copied, self.address - first, self.strides)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.on_host(), dtype)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        layout = {"shape": self.shape, "typestr": self.dtype.str, "data": (self.address, False)}
        return layout | {"strides": self.strides, "stream": _OUR_STREAM, "version": 3}

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DL_CUDA, 0

    def __dlpack__(
        self, *, stream: int | None = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        """NumPy makes the capsule and its deleter, for an array at our address that it never reads."""
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("this array is handed over in place, on its GPU; leave out on_device for a NumPy copy")
        if stream not in (None, -1, 0, _OUR_STREAM):
            cuda.order_streams(_OUR_STREAM, stream)
        described = SimpleNamespace(__array_interface__=self.__cuda_array_interface__, owner=self.owner)
        capsule = np.asarray(described).__dlpack__()
        _opened(capsule).device_type = _DL_CUDA
        return capsule


def _by_dlpack(name: str, value: Any) -> CudaTensor:
    capsule = value.__dlpack__(stream=_OUR_STREAM)
    tensor = _opened(capsule)
    if tensor.code not in _DL_KINDS or tensor.lanes != 1 or tensor.bits % 8:
        raise InputError(f"{name} is a tensor of a type that NumPy lacks, such as bfloat16; convert it to float32")
    dtype, shape = np.dtype(f"{_DL_KINDS[tensor.code]}{tensor.bits // 8}"), tuple(tensor.shape[: tensor.ndim])
    packed = CudaTensor.packed((tensor.data or 0) + tensor.byte_offset, shape, dtype, capsule)
    if not tensor.strides:
        return packed
    return replace(packed, strides=tuple(step * dtype.itemsize for step in tensor.strides[: tensor.ndim]))


def _by_interface(value: Any) -> CudaTensor:
    layout = value.__cuda_array_interface__
    if (stream := layout.get("stream")) not in (None, _OUR_STREAM):
        cuda.order_streams(stream, _OUR_STREAM)
    packed = CudaTensor.packed(layout["data"][0], tuple(layout["shape"]), np.dtype(layout["typestr"]), value)
    return replace(packed, strides=tuple(layout.get("strides") or packed.strides))


def taken(name: str, value: Any) -> Any:
    """A caller's argument as a CudaTensor, or as NumPy's view of a tensor on the host. Anything else stays as it is."""
    if isinstance(value, np.ndarray | CudaTensor):
        return value
    try:
        if hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in (_DL_CUDA, _DL_MANAGED):
            return _by_dlpack(name, value)
        if hasattr(value, "__cuda_array_interface__"):
            return _by_interface(value)
        return np.from_dlpack(value) if hasattr(value, "__dlpack__") and not hasattr(value, "__array__") else value
    except (BufferError, RuntimeError) as error:  # such as PyTorch's for a tensor that needs its gradient
        raise InputError(f"{name} cannot be read: {error}") from None
