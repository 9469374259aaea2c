"""The HTTP server: two hosted protocols and our own, as translations onto one engine."""
