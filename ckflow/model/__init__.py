"""Plain data, file formats and errors that every other layer shares."""
