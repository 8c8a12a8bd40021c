import os

import pytest

from tests.cli.conftest import bayou  # noqa: F401  (a fixture)
from tests.service.conftest import log  # noqa: F401  (a fixture)
from tests.service.kit import stream
from tests.web.servers import serving, teach

os.environ.pop("BAYOU_TOKEN", None)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("served")


@pytest.fixture(scope="module")
def trained(home):
    """A client of a server, shared by a module, that has learned `stream(600)` on the embedded log."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BAYOU_HOME", str(home))
        with serving("shop", ranges=["age=0:120"]) as client:
            teach(client, stream(600)[:300])
            teach(client, stream(600)[300:])
            yield client
