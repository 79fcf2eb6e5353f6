"""Targets that are attached to the workers of a Dask scheduler."""
