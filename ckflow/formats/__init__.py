"""Reading what CK, benchmark suites and other tools write. Nothing in it is executed."""
