"""Reading the results of ckflow, CK, benchmark suites and other tools. Nothing in them is executed."""
