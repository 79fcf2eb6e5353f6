"""Tables and sentences, for a terminal, Markdown, CSV and JSON."""
