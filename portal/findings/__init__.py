"""`countersign findings`. It also runs on an author's machine, so nothing here reads the settings or the database."""
