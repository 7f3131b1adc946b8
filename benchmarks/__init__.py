"""Benchmarks. Run each alone on a quiet machine: `python -m benchmarks.NAME`."""
