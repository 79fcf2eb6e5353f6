"""Points on disk."""
