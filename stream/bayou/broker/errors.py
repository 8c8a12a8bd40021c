"""How a broker fails to come up."""

from bayou_core.errors import BayouError

INSTALL_EXTRA = "install Bayou with the extra 'broker' (in its checkout: pip install '.[broker]')"


class BrokerError(BayouError):
    """A broker could not be fetched or started, or one of Kafka's tools failed."""
