"""The space of a compiler's flags."""
