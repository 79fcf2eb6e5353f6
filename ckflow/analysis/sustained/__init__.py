"""What a timeline says: the figures at the start and in the long run, when the work slowed, and why."""
