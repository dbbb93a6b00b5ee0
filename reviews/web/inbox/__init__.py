"""What waits, what is under way, what needs attention and what is done."""
