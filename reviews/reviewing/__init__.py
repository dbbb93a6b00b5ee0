"""Taking a review from the host's word of a change, through drafting and signing, to its post."""
