from tests.support.releases import app, shas  # noqa: F401
