import shutil

import pytest

from reviews.audit.checkpoints import state_file


@pytest.fixture(autouse=True)
def no_remembered_checkpoint():
    """Each test starts with an empty log, which would contradict the checkpoint of the test before."""
    shutil.rmtree(state_file("checkpoint").parent, ignore_errors=True)
    yield
    shutil.rmtree(state_file("checkpoint").parent, ignore_errors=True)
