"""A reader for each kind of file. Each describes its `table`, and yields raw `parts`."""
