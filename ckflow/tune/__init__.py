"""Searching a space for its best configuration, confirming the winner, and keeping it."""
