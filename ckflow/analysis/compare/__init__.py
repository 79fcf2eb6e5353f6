"""Whether one set of points is better or worse than another."""
