"""Fills an empty database, and prints the sessions and tokens of its people."""

import json
import sys
from pathlib import Path

import django
from django.conf import settings

if __name__ == "__main__":
    del settings.DATABASES["default"]["OPTIONS"]["pool"]  # It would not survive a fork.
    django.setup()
    from benchmarks.history.loading import load

    print(json.dumps(load(int(sys.argv[1]), Path(sys.argv[2]))))
