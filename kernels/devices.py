"""Which devices this machine has, asked of their drivers: Taichi does not say, and would take a software GPU."""

import ctypes
import platform
import sys
from pathlib import Path
from typing import NamedTuple

from crushform_gpu.kernels import cuda

BACKENDS = ("auto", "cpu", "cuda", "vulkan", "metal")

_CPU_INFO = Path("/proc/cpuinfo")
_VULKAN_INTEGRATED, _VULKAN_DISCRETE = 1, 2
_VULKAN_BUFFER_RANGE = 81  # which word of VkPhysicalDeviceProperties is maxStorageBufferRange


class VulkanDevice(NamedTuple):
    name: str
    is_hardware: bool
    most_buffer_bytes: int


def cuda_devices() -> list[str]:
    return cuda.device_names()


def vulkan_devices() -> list[VulkanDevice]:
    """Those that Taichi prefers come first."""
    try:
        loader = ctypes.CDLL("vulkan-1.dll" if sys.platform == "win32" else "libvulkan.so.1")
    except OSError:
        return []
    create_info = (ctypes.c_uint32 * 16)(1)  # VkInstanceCreateInfo: its type, then zeros
    instance = ctypes.c_void_p()
    if loader.vkCreateInstance(create_info, None, ctypes.byref(instance)):
        return []
    handles, count = (ctypes.c_void_p * 64)(), ctypes.c_uint32(64)
    failed = loader.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), handles)
    found = []
    for handle in [] if failed else handles[: count.value]:
        properties = (ctypes.c_uint32 * 512)()  # VkPhysicalDeviceProperties: four numbers, the type, the name
        loader.vkGetPhysicalDeviceProperties(ctypes.c_void_p(handle), properties)
        name = ctypes.string_at(ctypes.addressof(properties) + 20).decode()
        found.append((properties[4], name, properties[_VULKAN_BUFFER_RANGE]))
    loader.vkDestroyInstance(instance, None)
    found.sort(key=lambda device: (device[0] != _VULKAN_DISCRETE, device[0] != _VULKAN_INTEGRATED))
    return [VulkanDevice(name, sort in (_VULKAN_INTEGRATED, _VULKAN_DISCRETE), most) for sort, name, most in found]


def real_gpu_backends() -> list[str]:
    """The backends that `auto` tries before the CPU, best first."""
    if sys.platform == "darwin":
        return ["metal"] if platform.machine() == "arm64" else []
    return ["cuda"] * bool(cuda_devices()) + ["vulkan"] * any(device.is_hardware for device in vulkan_devices())


def device_name(backend: str) -> str:
    if backend == "cuda":
        return cuda_devices()[0]
    if backend == "vulkan":
        return next((device.name for device in vulkan_devices()), "Vulkan device")
    lines = _CPU_INFO.read_text().splitlines() if _CPU_INFO.exists() else []
    facts = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    name = facts.get("model name") or platform.processor() or platform.machine()
    # A cloud gives one name to several generations, for which NumPy rounds differently.
    return f"{name} (family {facts['cpu family']}, model {facts['model']})" if "cpu family" in facts else name
