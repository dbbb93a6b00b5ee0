from tests.notices.conftest import chat_service, only_loopback, smtp

__all__ = ["chat_service", "only_loopback", "smtp"]
