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
    title: str
    path: str
    code: str
    signer: str = "lead"
    answers: Sequence[Answer] = ()  # For the first drafts. The rest are approved.
    comments: Sequence[OwnComment] = ()
    verdict: Verdict = Verdict.COMMENT
    fix: Mapping[str, str] = field(default_factory=dict)  # What the author then replaces, and with what.
    is_merged: bool = True

    @property
    def fixed_code(self) -> str:
        code = self.code
        for faulty, mended in self.fix.items():
            code = code.replace(faulty, mended)
        return code


COUPONS = """\
const db = require("./db");

async function redeem(req, res) {
  const [coupon] = await db.query(`SELECT * FROM coupons WHERE code = '${req.body.code}'`);
  const percent = Number(coupon.percent);
  if (percent === NaN) return res.sendStatus(404);
  res.json({ percent });
}

module.exports = { redeem };
"""
INVOICES = """\
import pickle


def load_invoice(upload, notes=[]):
    invoice = pickle.loads(upload.read())
    notes.append(invoice["number"])
    return invoice, notes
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
        return status == "paid";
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

STORIES = (
    Story(
        "invoices",
        "Read uploaded invoices",
        "shop/invoices.py",
        INVOICES,
        verdict=Verdict.REQUEST_CHANGES,
        fix={"pickle": "json", "notes=[]": "notes"},
    ),
    Story(
        "stock",
        "Ask the warehouse what is in stock",
        "stock/stock.go",
        STOCK,
        answers=[edit("`resp` is nil when the warehouse is down, so this panics. Close it after the check.")],
        verdict=Verdict.REQUEST_CHANGES,
        fix={"\tdefer resp.Body.Close()\n": "", "\treturn resp.": "\tdefer resp.Body.Close()\n\treturn resp."},
    ),
    Story(
        "ledger",
        "Tell settled payments apart",
        "ledger/Ledger.java",
        LEDGER,
        signer="senior",
        fix={'status == "paid"': '"paid".equals(status)'},
    ),
    Story(
        "photos",
        "Serve product photos from a bucket",
        "infra/photos.tf",
        PHOTOS,
        signer="senior",
        answers=[reject("wrong", "Product photos are meant to be public.")],
        verdict=Verdict.APPROVE,
    ),
    Story(
        "thumbnails",
        "Cache thumbnails",
        "shop/thumbnails.py",
        THUMBNAILS,
        answers=[reject("nit", "It only names a cache file.")],
        verdict=Verdict.APPROVE,
    ),
    Story("reminders", "Remind people of their carts", "shop/reminders.py", REMINDERS, verdict=Verdict.APPROVE),
    # It is merged past the request for changes, so that auditors have an exception to find.
    Story("uploads", "Make a folder for uploads", "bin/deploy.sh", DEPLOY, verdict=Verdict.REQUEST_CHANGES),
    Story(
        "profiles",
        "Let people edit their profile",
        "accounts/profiles_controller.rb",
        PROFILES,
        signer="senior",
        answers=[edit("With `permit!`, anyone can make themselves an admin. Permit only `name` and `email`.")],
        verdict=Verdict.REQUEST_CHANGES,
        is_merged=False,
    ),
    # One finding is fixed and the others stay open, and its second review is left for the visitor.
    Story(
        "coupons",
        "Redeem coupons at the checkout",
        "web/coupons.js",
        COUPONS,
        comments=[OwnComment("An expired coupon is accepted too.", Place("web/coupons.js", 7), "major")],
        verdict=Verdict.REQUEST_CHANGES,
        fix={"'${req.body.code}'`": "?`, [req.body.code]"},
        is_merged=False,
    ),
)
