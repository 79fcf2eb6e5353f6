"""Finding and installing dependencies, and choosing among them."""
