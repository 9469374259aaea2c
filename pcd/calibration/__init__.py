"""The stage between the verifier's scores and the probabilities that users see."""
