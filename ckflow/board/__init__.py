"""What a target is and what state it is in."""
