"""Where the data lives (`Rows`, over `Parts`) and how a run of rows is stored (`Block`)."""
