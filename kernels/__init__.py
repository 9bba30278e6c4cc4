"""Taichi kernels, a file a system. Internal: they change with the engine."""
