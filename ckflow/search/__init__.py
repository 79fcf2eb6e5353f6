"""Choosing which configuration to try next."""
