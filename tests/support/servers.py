"""A PostgreSQL and a Redis that belong to one test run, or to one test."""

import shutil
import uuid

from portal.embedded import layout
from portal.embedded.servers import Postgres, Redis
from tests.support.migrated import copy_cluster


class Servers:
    """Their addresses are known at once; each starts when it is first asked for."""

    def __init__(self, directory, *, durable=False):
        self.directory = directory
        self.postgres = Postgres(directory, durable=durable)
        self.redis = Redis(directory)
        self.redis_url = layout.redis_url(directory)

    def database_url(self, name=layout.DATABASE, role=layout.SUPERUSER):
        return layout.database_url(self.directory, role, name)

    def start_migrated(self):
        if not self.postgres.directory.exists():
            copy_cluster(self.postgres.directory)
        self.postgres.start()

    def create_database(self, name=None):
        name = name or f"test_{uuid.uuid4().hex}"
        self.start_migrated()
        with self.postgres.connect() as admin:
            admin.execute(f"CREATE DATABASE {name}")
        return name

    def drop_database(self, name):
        with self.postgres.connect() as admin:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def close(self):
        self.redis.stop()
        self.postgres.stop()
        shutil.rmtree(layout.socket_dir(self.directory), ignore_errors=True)
