import time
from argparse import ArgumentParser
from functools import partial
from typing import Any

from django.core.management import BaseCommand

from reviews.errors import Conflict
from reviews.pulls.access import all_reviews
from reviews.pulls.models import Review
from reviews.pulls.pull_requests import pull_number
from reviews.repositories.access import get_repository
from reviews.reviewing.actions import request_review
from reviews.reviewing.deep_reviews import Offer, request_deep_review

Status = Review.Status
SLOW_START_SECONDS = 20


class Command(BaseCommand):
    help = "Start a review, follow it until it waits for a person, and print its link."

    @staticmethod
    def needs_workers(argv: list[str]) -> bool:
        return "--no-wait" not in argv

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("repository", metavar="REPO")
        parser.add_argument("number", nargs="?", help="The pull request's number or link, on a code host.")
        parser.add_argument("--base", default="", metavar="REF", help="For local git.")
        parser.add_argument("--head", default="", metavar="REF", help="For local git.")
        parser.add_argument("--deep", action="store_true", help="Add the specialist passes, after printing their cost.")
        parser.add_argument("--no-wait", action="store_true", help="Print the link at once.")

    def handle(self, *, repository: str, number: str | None, base: str, head: str, **options: Any) -> None:
        found = get_repository(None, repository)
        request = partial(request_deep_review, show=self.show_cost) if options["deep"] else request_review
        review = request(
            actor=None,
            repository=found,
            number=None if number is None else pull_number(found, number),
            base=base,
            head=head,
        )
        if not options["no_wait"]:
            review = self.follow(review)
        self.stdout.write(review.url)
        if review.status == Status.FAILED:
            raise Conflict(f"The review failed: {review.error}")

    def show_cost(self, offer: Offer) -> None:
        lines = [f"A deep review by {offer.model_name}: {', '.join(offer.passes)}.", str(offer.estimate)]
        lines = lines if offer.passes else ["This change has no file that the model may read."]
        self.stderr.write("\n".join([*lines, *([offer.budget.summary] if offer.budget else [])]), style_func=str)

    def follow(self, review: Review) -> Review:
        began, shown = time.monotonic(), ""
        while True:
            review = all_reviews().get(pk=review.pk)
            note = review.note
            if review.status == Status.QUEUED and time.monotonic() - began > SLOW_START_SECONDS:
                note = "No worker has taken it yet. `countersign doctor` tells whether one is running."
            if review.status == Status.WAITING and review.approval:
                note = f"{review.approval.proposals.count()} to decide."
            if (line := f"{review.status_label}: {note}".rstrip(": ")) != shown:
                self.stderr.write(shown := line, style_func=str)
            if review.status not in (Status.QUEUED, Status.DRAFTING):
                return review
            time.sleep(0.2)
