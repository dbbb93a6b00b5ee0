import os
from argparse import ArgumentParser, BooleanOptionalAction
from typing import Any

from django.core.management import BaseCommand

from agent.contract import ModelFailed
from reviews.errors import Invalid, NotFound
from reviews.llms import profiles
from reviews.llms.spending import budget_of, unpriced_warnings
from reviews.teams.model_profiles import ModelProfile
from reviews.teams.models import Team
from reviews.teams.people import require_valid, save_valid

NUMBERS = ("context_tokens", "input_price", "output_price", "cached_price")


class Command(BaseCommand):
    help = "Keep the models that teams and repositories can choose. A key comes from REVIEW_MODEL_KEY."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("list", help="List the models.")
        add = actions.add_parser("add", help="Add a model. It reads nothing until a team or repository chooses it.")
        change = actions.add_parser("set", help="Change a model.")
        test = actions.add_parser("test", help="Have a model call a tool and read its result.")
        remove = actions.add_parser("remove", help="Remove a model that nothing has chosen.")
        for action in (add, change, test, remove):
            action.add_argument("name", metavar="NAME")
        for action in (add, change):
            action.add_argument("--model", dest="spec", required=action is add, help="As REVIEW_MODEL spells it.")
            action.add_argument("--url", help="The server's address. Default: the provider's own.")
            action.add_argument("--context", dest="context_tokens", metavar="TOKENS", help="Prompt and reply together.")
            action.add_argument("--input-price", help="For a million tokens.")
            action.add_argument("--output-price", help="For a million tokens.")
            action.add_argument(
                "--cached-price", help="For a million tokens of input that the provider's cache served."
            )
            action.add_argument(
                "--key",
                action=BooleanOptionalAction,
                help="Store the key in REVIEW_MODEL_KEY, or store none. Default: add stores it, set keeps the old.",
            )
        team = actions.add_parser("team", help="Choose a team's model. For a repository's, use: repo set --model.")
        team.add_argument("name", metavar="TEAM")
        team.add_argument("--model", metavar="NAME", help="Empty: the environment's.")
        team.add_argument("--fallback-model", metavar="NAME", help="Empty: none.")
        team.add_argument("--budget", metavar="AMOUNT", help="For a month, in the currency of the prices. Empty: none.")

    def handle(self, *, action: str, name: str = "", **options: Any) -> None:
        if action == "list":
            for each in ModelProfile.objects.all():
                self.stdout.write(f"{each}\t{each.spec}\t{each.url}")
        elif action == "test":
            self._test(profiles.profile_named(name))
        elif action == "remove":
            profiles.remove_profile(profiles.profile_named(name))
            self.stdout.write(f"{name} is removed.")
        elif action == "team":
            self._choose_for_team(name, options)
        else:
            self._save(ModelProfile(name=name) if action == "add" else profiles.profile_named(name), options)
        if action in ("team", "set"):
            for warning in unpriced_warnings():
                self.stdout.write(warning)

    def _test(self, profile: ModelProfile) -> None:
        try:
            self.stdout.write(profiles.check_model(profile.model_settings()))
        except ModelFailed as failure:
            raise Invalid(str(failure)) from None

    def _save(self, profile: ModelProfile, options: dict[str, Any]) -> None:
        for field in ("spec", "url", *NUMBERS):
            if (value := options[field]) is not None:
                setattr(profile, field, (value.strip() or None) if field in NUMBERS else value)
        require_valid(profile)
        key = os.environ.get("REVIEW_MODEL_KEY", "")
        if options["key"] and not key.strip():
            raise Invalid("REVIEW_MODEL_KEY is empty. Put the key there, or use --no-key.")
        if options["key"] is False:
            profiles.set_key(profile, "")
        else:
            profiles.set_key(profile, key if options["key"] or not profile.pk else None)
        profile.save()
        self.stdout.write(f"{profile} is {profile.spec}, with {'a' if profile.sealed_key else 'no'} key stored.")

    def _choose_for_team(self, name: str, options: dict[str, Any]) -> None:
        team = Team.objects.filter(name__iexact=name.strip()).first()
        if team is None:
            raise NotFound(f"There is no team named {name!r}.")
        for field, model in profiles.models_named(
            model=options["model"], fallback_model=options["fallback_model"]
        ).items():
            setattr(team, field, model)
        if options["budget"] is not None:
            team.monthly_budget = options["budget"].strip() or None
        save_valid(team)
        fallback = f"the fallback {team.fallback_model}" if team.fallback_model else "no fallback"
        self.stdout.write(f"{team} uses {team.model or 'the default model'}, with {fallback}.")
        if budget := budget_of(team):
            self.stdout.write(budget.summary)
