"""A reader for each kind of file. Each has a `layout`, and yields raw `parts`."""
