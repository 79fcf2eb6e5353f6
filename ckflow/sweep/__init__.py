"""What to measure: a request, its choices, cases and commits, and the commands that measure all of it."""

#: What `tune` does unless it is asked otherwise. They lie here so that `--help` need import nothing more.
DEFAULT_BUDGET = 60
DEFAULT_STRATEGY = "guided"
