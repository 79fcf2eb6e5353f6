"""Presenting points. Nothing here decides anything."""
