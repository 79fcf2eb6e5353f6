"""What to measure: a request, its choices, cases and commits, and the commands that measure all of it."""
