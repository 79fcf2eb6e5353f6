"""Finding where a command's time goes. Each profiler is a plug-in."""
