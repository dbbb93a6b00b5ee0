from tests.audit.conftest import no_remembered_checkpoint  # noqa: F401
