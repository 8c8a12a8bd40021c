from contextlib import ExitStack, closing

import pytest

from bayou.learner import Learner
from bayou.log import open_log
from tests.service.kit import LearnerProcess


@pytest.fixture
def log(brokers):
    with closing(open_log(brokers)) as log:
        yield log


@pytest.fixture
def learner(brokers, name):
    """Makes a learner of this test's topic and model, which share a name."""
    return lambda **options: Learner(name, name, brokers=brokers, **options)


@pytest.fixture
def spawn(tmp_path, name):
    """Starts such a learner as a process, which ends with the test."""
    with ExitStack() as cleanup:

        def spawn(brokers, **options):
            process = LearnerProcess(tmp_path, name, brokers, **options)
            cleanup.callback(process.kill)
            return process

        yield spawn
