"""Open values: the model writes them token by token, under a grammar, with drafts."""
