import pytest
from kafka import KafkaAdminClient

from bayou.log import open_log


@pytest.fixture
def opened():
    """`open_log`, with the closing taken care of."""
    logs = []
    yield lambda *args, **kwargs: logs.append(open_log(*args, **kwargs)) or logs[-1]
    for log in logs:
        log.close()


@pytest.fixture
def admin(kafka_brokers):
    with KafkaAdminClient(bootstrap_servers=kafka_brokers) as client:
        yield client
