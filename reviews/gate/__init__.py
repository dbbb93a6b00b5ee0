"""The merge gate: whether a pull request may be merged, the status that says so, and the record of each merge."""
