"""What the engine remembers between requests. It changes their speed, never their answers."""
