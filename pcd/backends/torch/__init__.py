"""PyTorch, through transformers' own model classes."""
