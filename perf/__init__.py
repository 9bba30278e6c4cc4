"""Benchmarks and their peers: `python -m perf` from the checkout."""
