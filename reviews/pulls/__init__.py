"""Pull requests, revisions and reviews as they are stored, and the moves that a review can make."""
