"""A user's OpenCL kernel from Python, as a program that exists only in memory."""
