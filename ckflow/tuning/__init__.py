"""Searching a space for its best configuration, confirming the winner, and keeping it.

The folder is not named `tune`, because `ckflow.tune` is a function of the Python API.
"""
