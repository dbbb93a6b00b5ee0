"""Git's diffs: parsed, compared, and written out for the model."""
