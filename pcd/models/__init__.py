"""The files of language models, and the embedder."""
