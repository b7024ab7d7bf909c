"""One module per file format, its reader and writer together."""
