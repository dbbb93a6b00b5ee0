from tests.support.hosted import connect_repo, gated, hosted, mode, proxy, repo  # noqa: F401
