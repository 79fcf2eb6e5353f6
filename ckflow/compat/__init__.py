"""Every alias and shim for an earlier release, and nothing else."""
