"""Networks as lists of layers, and their reference implementation in NumPy."""
