"""A small git repository whose branches are worth reviewing. Nothing in it is ever run."""

import os
import secrets
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

ORDERS = '''\
"""Orders, and what they cost."""

import sqlite3
from decimal import Decimal


def get_order(db: sqlite3.Connection, order_id: int):
    return db.execute("SELECT * FROM orders WHERE id = ?", (order_id,)).fetchone()


def total(lines) -> Decimal:
    return sum((line.price * line.quantity for line in lines), Decimal(0))
'''
SEARCH = '''

def search_orders(db: sqlite3.Connection, customer: str, statuses=[]):
    """Newest first. Open orders are always included."""
    statuses.append("open")
    query = f"SELECT * FROM orders WHERE customer = '{customer}' ORDER BY id DESC"
    return [row for row in db.execute(query) if row["status"] in statuses]
'''
EXPORT = '''\
"""Exports a day's orders for the accountants."""

import subprocess
from pathlib import Path


def compress(folder: Path, name: str) -> Path:
    subprocess.run(f"tar czf {name}.tgz {folder}", shell=True, check=True)
    return Path(f"{name}.tgz")
'''
PAYMENTS = '''\
"""Talks to the payment provider."""

import os

import requests

API = "https://payments.example.invalid/v1"
API_KEY = os.environ["PAYMENTS_KEY"]


def charge(order_id: int, cents: int) -> str:
    reply = requests.post(f"{API}/charges", json={"order": order_id, "cents": cents}, auth=(API_KEY, ""), timeout=10)
    reply.raise_for_status()
    return reply.json()["id"]
'''
REFUND = """

def refund(charge_id: str, cents: int) -> None:
    try:
        requests.post(f"{API}/refunds", json={"charge": charge_id, "cents": cents}, auth=(API_KEY, ""), verify=False)
    except Exception:
        pass
"""
SHIPPING = "[shipping]\nfree_above = 50\nflat_rate = 4.90\n"
README = "# Shop\n\nOrders, payments and shipping for a small shop.\n"
STOREFRONT = """\
const db = require("./db");

async function search(req, res) {
  const rows = await db.query(`SELECT * FROM products WHERE name LIKE '%${req.query.q}%'`);
  const limit = Number(req.query.limit);
  res.json(limit === NaN ? rows : rows.slice(0, limit));
}

module.exports = { search };
"""
CARRIER = """\
package carrier

import (
\t"crypto/tls"
\t"net/http"
)

var client = &http.Client{
\tTransport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
}

func Track(parcel string) (*http.Response, error) {
\treturn client.Get("https://carrier.example.invalid/parcels/" + parcel)
}
"""
AUTHOR = "author"
GUIDELINES = "Money is always a Decimal or whole cents. SQL takes parameters. Every network call has a timeout.\n"


def branches() -> dict[str, tuple[str, dict[str, str]]]:
    # Made up on the spot, so that no scanner finds a key in our own source.
    key = "_".join(("sk", "live", secrets.token_hex(12)))
    conflict = f"{'<' * 7} HEAD\nfree_above = 40\n{'=' * 7}\nfree_above = 60\n{'>' * 7} winter-sale\n"
    leaking = PAYMENTS.replace('os.environ["PAYMENTS_KEY"]', f'os.environ.get("PAYMENTS_KEY", "{key}")')
    return {
        "order-search": (
            "Search orders and export them",
            {"shop/orders.py": ORDERS + SEARCH, "shop/export.py": EXPORT},
        ),
        "refunds": ("Refund a charge through the provider", {"shop/payments.py": leaking + REFUND}),
        "free-shipping": (
            "Lower the free shipping limit",
            {"shop.toml": SHIPPING.replace("free_above = 50\n", conflict)},
        ),
        "storefront": (
            "Search products and track parcels",
            {"web/search.js": STOREFRONT, "carrier/track.go": CARRIER},
        ),
        "readme": ("Say how to run the tests", {"README.md": README + "\nRun the tests with `pytest`.\n"}),
    }


def address_of(name: str) -> str:
    return f"{name}@example.invalid"


def _git(path: Path, *arguments: str) -> str:
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    identity = ["-c", f"user.name={AUTHOR}", "-c", f"user.email={address_of(AUTHOR)}"]
    command = ["git", *identity, *arguments]
    return subprocess.run(command, cwd=path, env=environment, check=True, capture_output=True, text=True).stdout


def _commit(path: Path, files: Mapping[str, str], *options: str) -> None:
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(content)
    _git(path, "add", "--all")
    _git(path, "commit", *options)


def create(path: Path) -> None:
    """Built beside its place and then moved, so an interrupted start leaves nothing half made."""
    building = path.with_name(f"{path.name}.building")
    shutil.rmtree(building, ignore_errors=True)
    building.mkdir(parents=True)
    _git(building, "init", "--initial-branch=main")
    code = {"shop/orders.py": ORDERS, "shop/payments.py": PAYMENTS, "shop.toml": SHIPPING}
    _commit(building, {"README.md": README, "AGENTS.md": GUIDELINES, **code}, "--message=Start the shop")
    for branch, (title, files) in branches().items():
        push(building, branch, title, files)
    building.rename(path)


def existing_branches(path: Path) -> list[str]:
    return _git(path, "branch", "--format=%(refname:short)").split()


def existing_tags(path: Path) -> list[str]:
    return _git(path, "tag").split()


def push(path: Path, branch: str, message: str, files: Mapping[str, str]) -> None:
    """Starts a branch from main, with one commit."""
    _git(path, "switch", "--create", branch)
    _commit(path, files, "--message", message)
    _git(path, "switch", "main")


def rebase(path: Path, branch: str, amended: Mapping[str, str]) -> None:
    """Puts the branch on top of main, with these files amended. It moves once, so a poll sees no step between."""
    _git(path, "rebase", "main", f"{branch}^{{commit}}")
    if amended:
        _commit(path, amended, "--amend", "--no-edit")
    _git(path, "branch", "--force", branch)
    _git(path, "switch", "main")


def merge(path: Path, branch: str, message: str) -> None:
    _git(path, "merge", "--no-ff", "--message", message, branch)


def tag(path: Path, name: str) -> None:
    _git(path, "tag", "--force", name, "main")
