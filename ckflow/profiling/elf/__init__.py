"""What a binary says of its code: the name of the function at an address, and how to find its caller."""
