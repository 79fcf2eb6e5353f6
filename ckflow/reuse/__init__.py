"""All that decides "is it the same?": what a point is made from, what it read, and which stored points still stand."""
