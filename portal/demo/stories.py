"""The demo's earlier changes, and what its lead and senior decide about each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from reviews.hosts.protocol import Verdict
from reviews.reviewing.comments import OwnComment, Place

Answer = Mapping[str, Any]  # The fields of a Choice, other than its proposal.
APPROVE: Answer = {"type": "approve"}


def edit(body: str) -> Answer:
    return {"type": "edit", "args": {"body": body}}


def reject(reason: str, message: str) -> Answer:
    return {"type": "reject", "reason": reason, "message": message}


@dataclass(frozen=True)
class Story:
    branch: str
    message: str
    files: Mapping[str, str]
    signer: str = "lead"
    answers: Sequence[Answer] = ()  # For the first drafts. The rest are approved.
    comments: Sequence[OwnComment] = ()
    verdict: Verdict = Verdict.COMMENT
    fix: Mapping[str, str] = field(default_factory=dict)  # What the author then replaces, and with what.
    is_merged: bool = True

    @property
    def fixed_files(self) -> dict[str, str]:
        files = dict(self.files)
        for faulty, mended in self.fix.items():
            files = {path: code.replace(faulty, mended) for path, code in files.items()}
        return files


COUPONS = """\
const db = require("./db");
const { discounted } = require("./prices");

async function redeem(req, res) {
  const [coupon] = await db.query(`SELECT * FROM coupons WHERE code = '${req.body.code}'`);
  if (!coupon) return res.sendStatus(404);
  const cart = await db.cartOf(req.session);
  res.json({ total: discounted(cart.cents, coupon.percent) });
}

module.exports = { redeem };
"""
PRICES = """\
// Rounds down, so that a part of a cent goes to the customer.
function discounted(cents, percent) {
  if (percent < 0 || percent > 100) throw new RangeError(`No coupon takes off ${percent}%`);
  return Math.floor((cents * (100 - percent)) / 100);
}

module.exports = { discounted };
"""
PRICES_TEST = """\
const assert = require("node:assert");
const test = require("node:test");
const { discounted } = require("./prices");

test("a part of a cent goes to the customer", () => {
  assert.strictEqual(discounted(999, 10), 899);
});

test("no coupon pays the customer", () => {
  assert.throws(() => discounted(999, 110), RangeError);
});
"""
STOCK = """\
package stock

import "net/http"

func IsAvailable(item string) (bool, error) {
\tresp, err := http.Get("https://stock.example.invalid/items/" + item)
\tdefer resp.Body.Close()
\tif err != nil {
\t\treturn false, err
\t}
\treturn resp.StatusCode == http.StatusOK, nil
}
"""
LEDGER = """\
class Ledger {
    boolean isSettled(String status) {
        return "paid".equals(status);
    }
}
"""
PHOTOS = """\
resource "aws_s3_bucket_acl" "photos" {
  bucket = "shop-product-photos"
  acl    = "public-read"
}
"""
THUMBNAILS = """\
import hashlib


def cache_name(photo: bytes) -> str:
    return hashlib.md5(photo).hexdigest()
"""
DEPLOY = """\
#!/bin/sh
mkdir -p /srv/shop/uploads
chmod 777 /srv/shop/uploads
"""
PROFILES = """\
class ProfilesController < ApplicationController
  def update
    current_user.update(params.require(:user).permit!)
  end
end
"""
REMINDERS = """\
def remind(mailer, carts):
    for cart in carts:
        try:
            mailer.send(cart.owner, "You left something behind")
        except:
            continue
"""

SECOND_READING = Story(
    "coupons",
    "Redeem coupons at the checkout\n\nA coupon takes a percentage off the cart's total.",
    {"web/coupons.js": COUPONS, "web/prices.js": PRICES, "web/prices.test.js": PRICES_TEST},
    comments=[OwnComment("An expired coupon is accepted too.", Place("web/coupons.js", 5), "major")],
    verdict=Verdict.REQUEST_CHANGES,
    fix={
        "`SELECT * FROM coupons WHERE code = '${req.body.code}'`": (
            '"SELECT * FROM coupons WHERE code = ? AND ends > now()", [req.body.code]'
        )
    },
    is_merged=False,
)
CARRIED = Story(
    "ledger", "Tell settled payments apart", {"ledger/Ledger.java": LEDGER}, verdict=Verdict.APPROVE, is_merged=False
)
# It is merged past the request for changes.
EXCEPTION = Story("uploads", "Make a folder for uploads", {"bin/deploy.sh": DEPLOY}, verdict=Verdict.REQUEST_CHANGES)
BLOCKED = Story(
    "profiles",
    "Let people edit their profile",
    {"accounts/profiles_controller.rb": PROFILES},
    signer="senior",
    answers=[edit("With `permit!`, anyone can make themselves an admin. Permit only `name` and `email`.")],
    verdict=Verdict.REQUEST_CHANGES,
    is_merged=False,
)
STORIES = (
    Story(
        "stock",
        "Ask the warehouse what is in stock",
        {"stock/stock.go": STOCK},
        answers=[edit("`resp` is nil when the warehouse is down, so this panics. Close it after the check.")],
        verdict=Verdict.REQUEST_CHANGES,
        fix={"\tdefer resp.Body.Close()\n": "", "\treturn resp.": "\tdefer resp.Body.Close()\n\treturn resp."},
    ),
    Story(
        "photos",
        "Serve product photos from a bucket",
        {"infra/photos.tf": PHOTOS},
        signer="senior",
        answers=[reject("wrong", "Product photos are meant to be public.")],
        verdict=Verdict.APPROVE,
    ),
    Story(
        "thumbnails",
        "Cache thumbnails",
        {"shop/thumbnails.py": THUMBNAILS},
        answers=[reject("nit", "It only names a cache file.")],
        verdict=Verdict.APPROVE,
    ),
    Story("reminders", "Remind people of their carts", {"shop/reminders.py": REMINDERS}, verdict=Verdict.APPROVE),
    EXCEPTION,
    BLOCKED,
    CARRIED,
    SECOND_READING,
)
LAST_RELEASE, NEXT_RELEASE = "v1.0", "v1.1"  # The tags before and after the merges.
