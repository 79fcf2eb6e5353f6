"""Points as tables, pages and files."""
