"""A real SMTP server on loopback. The `smtp` fixture points this process's settings at it.

For a stack of processes: `with MailServer() as smtp, Stack(tmp_path, env={"EMAIL_URL": smtp.url}): ...`
"""

import asyncio
import email
import email.policy
import threading

import pytest
from aiosmtpd.controller import Controller

from tests.support.ports import free_port


class MailServer:
    def __init__(self, **options):
        self.port = free_port()
        self.url = f"smtp://127.0.0.1:{self.port}"
        self.messages = []  # EmailMessages, each with the envelope's `recipients`.
        self.refusal = None  # A reply, such as "451 Try later", to give in place of taking a message.
        self.answering = threading.Event()  # Clear it, and the server hangs in the middle of each message.
        self.answering.set()
        self.attempts = 0
        self._controller = Controller(
            self, hostname="127.0.0.1", port=self.port, server_hostname="localhost", ready_timeout=60, **options
        )

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._controller.stop()

    def to(self, address):
        return [message for message in self.messages if address in message.recipients]

    async def handle_DATA(self, server, session, envelope):
        self.attempts += 1
        while not self.answering.is_set():
            await asyncio.sleep(0.02)
        if self.refusal:
            return self.refusal
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        message.recipients = envelope.rcpt_tos
        self.messages.append(message)
        return "250 OK"


@pytest.fixture
def smtp(settings):
    with MailServer() as server:
        settings.MAIL_CONFIGURED = True
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", server.port
        yield server
