"""Streaming naive Bayes: learn from Kafka exactly once, and score inside the producer."""
