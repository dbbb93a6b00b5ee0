"""What the first message shows of a real change, judged by each language's own tools."""
