"""Writing the winners of `tune` and `tune_kernel` as a C header or JSON, for a user's own host program."""
