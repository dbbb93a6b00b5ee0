"""Encrypts the secrets that must be read back, under a key that is not in the database."""

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings


class OtherKey(Exception):
    def __init__(self) -> None:
        super().__init__("This secret was stored under another encryption key. Enter it again.")


def seal(secret: str) -> str:
    return Fernet(settings.ENCRYPTION_KEY).encrypt(secret.encode()).decode() if secret else ""


def unseal(sealed: str) -> str:
    try:
        return Fernet(settings.ENCRYPTION_KEY).decrypt(sealed).decode() if sealed else ""
    except InvalidToken as error:
        raise OtherKey from error


def opens(sealed: str) -> bool:
    try:
        unseal(sealed)
    except OtherKey:
        return False
    return True
