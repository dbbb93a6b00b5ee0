from reviews.pulls.models.diff_file import DiffFile, StoredPatch, files_at, files_called, files_of
from reviews.pulls.models.pull_request import Merge, PullRequest, Revision
from reviews.pulls.models.reading import Comparison, ReadMarks, compared_file
from reviews.pulls.models.rehearsal import Rehearsal
from reviews.pulls.models.review import HeldFinding, Review, Upload, reviews_of_change
