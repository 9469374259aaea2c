"""Runs requests on token trees. It knows nothing of fields, and nothing of tensors."""
