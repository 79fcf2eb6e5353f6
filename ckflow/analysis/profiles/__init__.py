"""What a profile says, and what changed between two."""
