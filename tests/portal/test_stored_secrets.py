from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import TOTP
from cryptography.fernet import Fernet
from django.apps import apps

from portal import doctor, stored_secrets
from reviews.audit.erased import sealed_fingerprints
from reviews.audit.models import Erasure
from reviews.notices.models import Subscription
from reviews.repositories.models import Connection, Repository
from reviews.sealing import seal
from reviews.teams.model_profiles import ModelProfile


def test_each_secret_under_a_lost_key_is_listed_until_it_is_entered_again(settings, team, lead, colead):
    sealed = {"sealed_token": seal("token"), "sealed_webhook_secret": seal("secret")}
    connection = Connection.objects.create(team=team, kind="gitea", url="http://localhost:1/acme", **sealed)
    Repository.objects.create(name="alone", team=team, kind="gitea", url="http://localhost:1/own/alone", **sealed)
    Repository.objects.create(name="local", team=team, kind="git", url="/srv/local")
    ModelProfile.objects.create(name="large", spec="openai:large", sealed_key=seal("key"))
    Subscription.objects.create(user=lead, channel="chat", sealed_webhook=seal("address"))
    erasure = Erasure.objects.create(sealed=sealed_fingerprints(["hunter2-hunter2"]))
    TOTP.activate(lead, "JBSWY3DPEHPK3PXP")
    RecoveryCodes.activate(lead)
    RecoveryCodes.activate(colead)
    assert doctor.secrets().state == "ok"

    settings.ENCRYPTION_KEY = Fernet.generate_key()
    steps = stored_secrets.steps_to_replace()
    assert [step.split(",")[0] for step in steps] == [
        "The credential of the connection localhost:1/acme",
        "The webhook secret of the connection localhost:1/acme",
        "The token of the repository alone",
        "The webhook secret of the repository alone",
        "The key of the model large",
        f"The secret that was erased on {erasure.erased_at:%Y-%m-%d}",
        "The chat address of lead",
        "The authenticator app or recovery codes of colead",
        "The authenticator app or recovery codes of lead",
    ]
    assert steps[0].endswith(f"{settings.PORTAL_URL}/admin/pulls/connection/{connection.pk}/change/")

    Connection.objects.update(sealed_token=seal("another"))
    verdict = doctor.secrets()
    assert (verdict.state, verdict.mend.splitlines()[1:]) == ("failed", steps[1:])


def test_no_sealed_column_is_overlooked():
    fields = (field for model in apps.get_models() for field in model._meta.concrete_fields)
    sealed = {(field.model, field.name) for field in fields if field.name.startswith("sealed")}
    assert sealed == {
        (Subscription, "sealed_webhook"),
        (Erasure, "sealed"),
        *(row[:2] for row in stored_secrets.IN_ADMIN),
    }
