"""Measuring a model file on a runtime, and checking its outputs against the host."""
