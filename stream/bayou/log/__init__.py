"""The log: one small protocol, over Kafka or SQLite."""
