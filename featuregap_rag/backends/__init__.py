"""What stands behind a `Scorer`: a model in this process or a server, and the protocol that they share."""
