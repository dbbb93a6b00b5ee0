"""What an auditor does with the log: search, export, cross-check, reconcile and erase."""
