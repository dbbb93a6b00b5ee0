"""Sending by SMTP."""

import smtplib
from contextlib import AbstractContextManager
from urllib.parse import urlsplit

from django.conf import settings
from django.core.mail import EmailMessage

from reviews.deadlines import deadline
from reviews.notices.models import Notice, Undelivered
from reviews.notices.wording import INVISIBLE_BREAK, SETTINGS_PATH, Message
from reviews.text import shorten


def mail_deadline() -> AbstractContextManager[object]:
    """Limits a whole exchange with the mail server. `EMAIL_TIMEOUT` alone limits only each silence."""
    return deadline(3 * settings.EMAIL_TIMEOUT)


def send(notice: Notice, message: Message) -> None:
    footer = f"-- \nChoose what you hear about: {settings.PORTAL_URL}{SETTINGS_PATH}"
    body = "\n\n".join([message.headline, "\n".join(message.lines), message.url, footer])
    headers = {
        # The same on each attempt, so that a mailbox can drop the copy when a server took one and never said so.
        "Message-ID": f"<{notice.pk}.{notice.created_at.timestamp()}@{urlsplit(settings.PORTAL_URL).hostname}>",
        "Auto-Submitted": "auto-generated",
    }
    subject = message.headline.replace("=?", f"={INVISIBLE_BREAK}?")  # A mail reader would decode =?utf-8?...?=.
    try:
        with mail_deadline():
            EmailMessage(subject, body, to=[notice.user.email], headers=headers).send()
    except (OSError, ValueError) as error:
        raise Undelivered(explain(error)) from None


def explain(error: Exception) -> str:
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        error = smtplib.SMTPResponseException(*next(iter(error.recipients.values())))
    if isinstance(error, smtplib.SMTPResponseException):
        reply = error.smtp_error if isinstance(error.smtp_error, str) else error.smtp_error.decode(errors="replace")
        return shorten(f"The mail server answered {error.smtp_code} {' '.join(reply.split())}", 300)
    return shorten(f"The mail server could not be used: {error}", 300)
