"""Ways to run a shell script on a target and move files to and from it."""
