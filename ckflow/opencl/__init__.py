"""Plans, the C runner that executes them, and devices."""
