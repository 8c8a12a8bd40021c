"""Late labels: events from one topic meet their labels from another, by id.

What the model holds depends on which records were read, and not on their order. So a snapshot needs no
record of the order, and no events: only the offsets and the horizon, from which the join is read again.
"""
