from tests.service.conftest import learner, log, spawn

__all__ = ["learner", "log", "spawn"]
