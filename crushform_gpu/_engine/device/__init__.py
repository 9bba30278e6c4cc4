"""Launching the kernels, a file for each part of the step, and giving their tables room."""
