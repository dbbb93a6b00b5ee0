"""The language models that can be chosen, and what is spent on them."""
