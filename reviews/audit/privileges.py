"""Checks that the portal's database role cannot get round the log's triggers."""

from collections.abc import Sequence
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core import checks
from django.db import OperationalError, connection

# Whoever owns a table, its schema or the triggers' function can drop the triggers, or turn them into nothing.
POWERS = """
SELECT current_user, count(*)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relname = ANY(%s) AND pg_table_is_visible(c.oid) AND (
    pg_has_role(c.relowner, 'MEMBER') OR pg_has_role(n.nspowner, 'MEMBER')
    OR EXISTS (SELECT FROM pg_roles WHERE rolsuper AND pg_has_role(oid, 'MEMBER'))
    OR EXISTS (SELECT FROM pg_proc WHERE proname = 'audit_refuse' AND pg_has_role(proowner, 'MEMBER'))
    OR has_table_privilege(c.oid, 'UPDATE, DELETE, TRUNCATE, TRIGGER')
)
"""
UNGUARDED = """
SELECT relname FROM pg_class c WHERE relname = ANY(%s) AND pg_table_is_visible(oid) AND 2 > (
    SELECT count(*) FROM pg_trigger
    WHERE tgrelid = c.oid AND tgname IN ('append_only', 'never_emptied') AND tgenabled IN ('O', 'A')
) ORDER BY relname
"""


def weaknesses() -> list[checks.Warning]:
    tables = [model._meta.db_table for model in apps.get_models() if getattr(model, "append_only", False)]
    with connection.cursor() as cursor:
        cursor.execute(POWERS, [tables])
        role, exposed = cursor.fetchone()
        cursor.execute(UNGUARDED, [[*tables, "audit_text"]])
        unguarded = [name for (name,) in cursor.fetchall()]
    found = []
    if exposed:
        message = f"The database role {role} could lift the audit log's protection."
        hint = "Run as a role that owns nothing, and give the owner in DATABASE_OWNER_URL. See docs/audit-reference.md."
        found.append(checks.Warning(message, hint, id="audit.W001"))
    if unguarded:
        message = f"The append-only triggers of {', '.join(unguarded)} are missing or switched off."
        found.append(checks.Warning(message, "Run `countersign audit verify`, and put them back.", id="audit.W002"))
    return found


def role_is_restricted(**kwargs: Any) -> list[checks.CheckMessage]:
    try:
        return [*weaknesses()]
    except OperationalError:
        if settings.EMBEDDED_DATABASE:  # Not running now. Its roles are ours to make, and they are restricted.
            return []
        return [checks.Warning("The database did not answer, so its role was not checked.", id="audit.W003")]


def named_database_is_restricted(databases: Sequence[str] | None = None, **kwargs: Any) -> list[checks.CheckMessage]:
    """Checks the database role when `check --database default` asks for it."""
    return role_is_restricted() if databases else []
