"""Reading graphs from model files, and writing them."""
