"""With this file, the import rules reach detect.py."""
