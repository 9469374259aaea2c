"""Benchmarks. `make bench` runs them; docs/speed.md has the method and the figures."""
