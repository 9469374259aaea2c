"""Finds the choices that are closest to a context, with no language model."""
