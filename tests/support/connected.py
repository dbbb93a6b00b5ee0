"""Repositories on code hosts for a running stack, and their webhooks."""

import hmac
import json
import uuid
from itertools import zip_longest

from psycopg.types.json import Jsonb

WEBHOOK_SECRET = "hook secret"
COPY = """
WITH copies AS (
INSERT INTO pulls_repository SELECT copy.* FROM pulls_repository original, jsonb_array_elements(%s) changes,
LATERAL jsonb_populate_record(
    original, changes || jsonb_build_object('id', nextval(pg_get_serial_sequence('pulls_repository', 'id')))
) copy WHERE original.id = %s RETURNING id, api_url
)
INSERT INTO jobs_job (kind, subject, line, rank, lane, owner, due_at)
SELECT 'poll', id, 'poll:' || id, 0, 'chores', api_url, now() FROM copies RETURNING subject::int
"""


def connect(stack, repo, team, *flags):
    """Runs `repo add` for a repository of the fake GitHub, and gives its id."""
    secrets = {"HOST_TOKEN": repo.token, "WEBHOOK_SECRET": WEBHOOK_SECRET}
    stack.run("repo", "add", repo.url, "--host", "github", "--team", team, *flags, env=secrets)
    return stack.sql("SELECT id FROM pulls_repository WHERE name = %s", repo.name)[0][0]


def copy_to(stack, original_id, addresses, host_ids=(), **columns):
    """Stores a copy of a repository for each (server's URL, name), without the seconds that `repo add` takes."""
    rows = [
        {"name": name, "path": name, "url": f"{server}/{name}", "api_url": f"{server}/api/v3", "host_id": host_id}
        | {"first_tips": {}, **columns}
        for (server, name), host_id in zip_longest(addresses, host_ids)
    ]
    return [row[0] for row in stack.sql(COPY, Jsonb(rows), original_id)]


def send_webhook(client, stack, repository_id, number):
    payload = {"action": "opened", "number": number, "pull_request": {"number": number}}
    deliver(client, f"{stack.url}/webhooks/{repository_id}/", "pull_request", payload)


def deliver(client, address, event, payload):
    body = json.dumps(payload).encode()
    headers = {
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": str(uuid.uuid4()),
        "X-Hub-Signature-256": f"sha256={hmac.digest(WEBHOOK_SECRET.encode(), body, 'sha256').hex()}",
    }
    client.post(address, content=body, headers=headers).raise_for_status()
