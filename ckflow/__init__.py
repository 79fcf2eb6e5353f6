"""Build, run, tune and compare benchmarks."""
