import pytest

from tests.support.chat import chat_service
from tests.support.smtp import smtp

__all__ = ["chat_service", "smtp"]


@pytest.fixture(autouse=True)
def only_loopback(chat_service):
    """Left alone, apprise calls the real services."""
