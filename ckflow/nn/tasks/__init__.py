"""What a network is asked to do: its inputs, and how its answers are scored."""
