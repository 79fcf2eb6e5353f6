"""Plain data that every other folder shares: points, programs, targets, methods, and the files that hold them."""
