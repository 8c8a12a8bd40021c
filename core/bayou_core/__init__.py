"""The mathematics of Bayou: no network, clock or Kafka."""
