"""Which devices this machine has, asked of their drivers: Taichi does not say, and would take a software GPU."""

import ctypes
import platform
import sys
from pathlib import Path

BACKENDS = ("auto", "cpu", "cuda", "vulkan", "metal")

_VULKAN_INTEGRATED, _VULKAN_DISCRETE = 1, 2


def cuda_devices() -> list[str]:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return []
    count = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    names = [ctypes.create_string_buffer(256) for _ in range(count.value)]
    for number, name in enumerate(names):
        driver.cuDeviceGetName(name, len(name), number)
    return [name.value.decode() for name in names]


def cuda_memory_bytes() -> int:
    size = ctypes.c_size_t()
    ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1").cuDeviceTotalMem_v2(ctypes.byref(size), 0)
    return size.value


def vulkan_devices() -> list[tuple[str, bool]]:
    """Each device's name and whether it is real hardware, those that Taichi prefers first."""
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
        found.append((properties[4], ctypes.string_at(ctypes.addressof(properties) + 20).decode()))
    loader.vkDestroyInstance(instance, None)
    found.sort(key=lambda device: (device[0] != _VULKAN_DISCRETE, device[0] != _VULKAN_INTEGRATED))
    return [(name, sort in (_VULKAN_INTEGRATED, _VULKAN_DISCRETE)) for sort, name in found]


def real_gpu_backends() -> list[str]:
    """The backends that `auto` tries before the CPU, best first."""
    if sys.platform == "darwin":
        return ["metal"] if platform.machine() == "arm64" else []
    return ["cuda"] * bool(cuda_devices()) + ["vulkan"] * any(is_real for _, is_real in vulkan_devices())


def device_name(backend: str) -> str:
    if backend == "cuda":
        return cuda_devices()[0]
    if backend == "vulkan":
        return next((name for name, _ in vulkan_devices()), "Vulkan device")
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()
