"""Signing in as a GitHub App: its private key buys a token for one installation, good for an hour."""

import time
from urllib.parse import quote

import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from reviews.hosts.protocol import Credential, HostRefused, Location
from reviews.hosts.remote.api import Api
from reviews.hosts.remote.failures import CredentialRefused, Refusal
from reviews.hosts.remote.replies import Record

TOKEN_SECONDS = 50 * 60
_NEEDED = {
    "pull_requests": ("Pull requests (write)", {"write"}),
    "contents": ("Contents (read)", {"read", "write"}),
    "checks": ("Checks (read)", {"read", "write"}),
    "statuses": ("Commit statuses (read)", {"read", "write"}),
}


def _private_key(secret: str) -> RSAPrivateKey:
    try:
        # Environment files often hold the key on one line, with its line breaks written out.
        key = load_pem_private_key(secret.strip().replace("\\n", "\n").encode(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, RSAPrivateKey):
        raise HostRefused("With an App's id, HOST_TOKEN must hold the whole of the App's private key (.pem file).")
    return key


def repository_path(location: Location) -> str:
    """The address by id is the one to which GitHub itself redirects a repository's old names."""
    return f"/repositories/{location.host_id}" if location.host_id else f"/repos/{location.name}"


class App:
    def __init__(self, location: Location, credential: Credential, headers: dict[str, str]) -> None:
        self._name = credential.organisation or location.name
        self._id = credential.app_id.strip()
        self._secret = credential.secret
        self._key: RSAPrivateKey | None = None
        installed_on = f"/orgs/{self._name}" if credential.organisation else repository_path(location)
        self._api = Api("GitHub", location.api_url, installed_on, self._signed, headers=headers)
        self._token = ""
        self._good_until = 0.0
        self.may_write_checks = False  # As of its latest token.

    def _signed(self) -> str:
        self._key = self._key or _private_key(self._secret)
        now = int(time.time())
        return jwt.encode({"iss": self._id, "iat": now - 60, "exp": now + 8 * 60}, self._key, "RS256")

    def _installation(self) -> Record:
        try:
            return self._api.get("~/installation").record()
        except Refusal as refusal:
            if refusal.status == 404:
                raise CredentialRefused(
                    f"App {self._id} is not installed on {self._name}, or does not exist."
                ) from refusal
            if refusal.status == 401:
                raise CredentialRefused(
                    f"GitHub does not accept this private key for App {self._id}. Check both, and the portal's clock."
                ) from refusal
            raise HostRefused(str(refusal)) from refusal

    def token(self) -> str:
        # No lock: threads would queue on it behind a host that hangs, and a second token does no harm.
        if time.time() >= self._good_until:
            path = f"/app/installations/{self._installation().number('id')}/access_tokens"
            try:
                issued = self._api.write("POST", path).record()
            except Refusal as refusal:  # Or its status would pass for that of the request that needed the token.
                raise CredentialRefused(f"App {self._id} was given no token. {refusal}") from refusal
            self._token = issued.text("token")
            self.may_write_checks = issued.text("permissions.checks", "") == "write"
            self._good_until = time.time() + TOKEN_SECONDS
        return self._token

    def drop_token(self) -> None:
        self._good_until = 0.0

    def user_path(self) -> str:
        """Gives the API path of the user that the App posts as, since an App cannot ask who it is."""
        return "/users/" + quote(f"{self._installation().text('app_slug')}[bot]", safe="")

    def check_permissions(self) -> None:
        installation = self._installation()
        self.drop_token()  # A token keeps the permissions that it was made with.
        lacking = [
            label
            for key, (label, enough) in _NEEDED.items()
            if installation.text(f"permissions.{key}", "") not in enough
        ]
        if lacking:
            raise HostRefused(f"The App's installation lacks these permissions: {', '.join(lacking)}.")
