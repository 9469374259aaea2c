"""Proposers of draft tokens, for speculative decoding of open values."""
