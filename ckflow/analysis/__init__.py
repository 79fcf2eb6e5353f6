"""Statistics over samples and points."""
