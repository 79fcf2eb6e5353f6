"""The commands, which parse, call and print. Heavy imports stay inside them, so that --help is quick."""
