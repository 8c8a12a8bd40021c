from tests.cli.conftest import bayou
from tests.service.conftest import learner, log, spawn

__all__ = ["bayou", "learner", "log", "spawn"]
