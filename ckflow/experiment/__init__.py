"""Sweeps over many configurations."""
