"""Files, hashing, the shell, git, archives, errors and messages. Nothing here knows what a point is."""
