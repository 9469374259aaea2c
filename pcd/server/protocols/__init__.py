"""One module a protocol: each turns its requests into a schema, and a decision into a reply."""
