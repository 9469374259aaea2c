"""What the model reads: the context, the words around it, and their tokens."""
