"""The app's tables, gathered here, which is how Django finds them."""

from reviews.pulls.connections.models import Connection, TeamPattern
from reviews.pulls.evaluation.models import Evaluation, EvaluationCase
from reviews.pulls.gate.models import Gate, Override
from reviews.pulls.models.credential_fault import CredentialFault
from reviews.pulls.models.diff_file import DiffFile, StoredPatch, files_at, files_called, files_of
from reviews.pulls.models.merge import Merge
from reviews.pulls.models.pull_request import PullRequest
from reviews.pulls.models.repository import Delivery, Lesson, MutedRule, Repository
from reviews.pulls.models.review import HeldFinding, Review, Upload
from reviews.pulls.models.revision import Revision
from reviews.pulls.settings.models import BaseFiles, TeamDefaults
from reviews.pulls.spending.models import ModelUsage
from reviews.pulls.threads.models import (
    Answer,
    Consultation,
    Discussion,
    PostedFinding,
    ReviewCommand,
    ThreadMessage,
)
