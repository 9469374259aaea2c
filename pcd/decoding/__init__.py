"""Turns a schema into token trees, and what the model says of them into answers."""
