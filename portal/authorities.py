"""Makes `SSL_CERT_FILE` add certificate authorities for every client.

Left to itself, that variable replaces the public roots for some clients and is ignored by the others.
"""

import hashlib
import os
import re
import ssl
import tempfile
from contextlib import suppress
from pathlib import Path

import certifi
from django.core.exceptions import ImproperlyConfigured

# Read by OpenSSL and httpx (hosts, models, mail, Redis), by requests (chat, single sign-on), and by git.
VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO")
_CERTIFICATE = re.compile(rb"-----BEGIN [A-Z0-9 ]*CERTIFICATE-----[^-]+-----END [A-Z0-9 ]*CERTIFICATE-----")


def trust(data_dir: Path) -> None:
    """Points every client at one bundle, of the given authorities and those that any client trusted already."""
    if not (given := os.environ.get("SSL_CERT_FILE", "").strip()):
        return
    try:
        certificates = _certificates_in(given)
    except OSError as error:
        raise ImproperlyConfigured(f"SSL_CERT_FILE names {given}, which cannot be read ({error.strerror}).") from None
    if not certificates:
        raise ImproperlyConfigured(f"SSL_CERT_FILE names {given}, which holds no certificate in PEM form.")
    usual = {certifi.where(), ssl.get_default_verify_paths().openssl_cafile}
    for path in usual | {os.environ.get(name, given) for name in (*VARIABLES, "CURL_CA_BUNDLE")} - {given}:
        with suppress(OSError):
            certificates |= _certificates_in(path)
    bundle = b"\n".join(sorted(certificates)) + b"\n"
    try:
        file = _store(bundle, data_dir / "authorities")
    except OSError:  # With its keys in the environment, a process can do without a data directory.
        file = _store(bundle, Path(tempfile.mkdtemp(prefix="countersign-")))
    os.environ.update(dict.fromkeys(VARIABLES, str(file)))


def _certificates_in(path: str) -> set[bytes]:
    return set(_CERTIFICATE.findall(Path(path).expanduser().read_bytes().replace(b"\r", b"")))


def _store(bundle: bytes, folder: Path) -> Path:
    """Writes the bundle under its own hash, so that processes with different settings can share the folder."""
    file = folder / f"{hashlib.sha256(bundle).hexdigest()[:16]}.pem"
    if file.exists():
        return file
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=folder) as draft, suppress(FileExistsError):
        draft.write(bundle)
        draft.flush()
        os.fsync(draft.fileno())
        try:
            ssl.create_default_context(cafile=draft.name)
        except ssl.SSLError:
            raise ImproperlyConfigured("SSL_CERT_FILE holds a certificate that is damaged. Copy it again.") from None
        os.link(draft.name, file)
    return file
