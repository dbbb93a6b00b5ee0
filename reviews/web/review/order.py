"""The order in which a change's files are read. A fault is far likelier to be found in a file that comes early."""

import re
from collections.abc import Collection

from agent.contract import SEVERITIES
from agent.diff.paths import is_test
from agent.files.ignore import DEFAULT_REASONS, is_lock_file, skipped_by_default
from reviews.gate.coverage import protected_paths
from reviews.pulls.models import DiffFile

CODE, PROSE, TESTS, GENERATED, LOCKS = range(5)
_PROSE = (".md", ".rst", ".adoc", ".po", ".svg", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".ico")
_SENSITIVE = re.compile(
    r"auth(?!or(?!i[sz]))|login|passw|secret|token|credential|crypt|securi|permission|session|payment|billing|migrat"
    r"|(?<![a-z])(?:tls|ssl|acl|iam)(?![a-z])|settings|workflows/|gitlab-ci|dockerfile|\.(?:tf|sql|sh)$"
)


def group_of(file: DiffFile) -> int:
    path = file.path
    if is_lock_file(path):
        return LOCKS
    if file.reason in DEFAULT_REASONS or skipped_by_default(path):
        return GENERATED
    if is_test(path):
        return TESTS
    return PROSE if path.lower().endswith(_PROSE) and not protected_paths([path]) else CODE


def risk_order(file: DiffFile, group: int, severities: Collection[str]) -> tuple[object, ...]:
    """Within a group: the worst draft, then paths that guard something, then what is deleted last, then the largest."""
    worst = next((rank for rank, name in enumerate(SEVERITIES) if name in severities), len(SEVERITIES))
    is_serious = worst < SEVERITIES.index("minor")
    guards = bool(_SENSITIVE.search(file.path.lower()) or protected_paths([file.path]))
    size = file.added + file.removed
    return (
        group,
        worst if is_serious else len(SEVERITIES),
        not guards,
        worst,
        file.status == "deleted",
        -size,
        file.path,
    )
