"""Finding and importing code that is not the core's: plug-ins, hooks, a package's detect.py, and ckflow/nn."""
