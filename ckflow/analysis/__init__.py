"""Answers about points: which is best, whether two differ, and what changed over commits."""
