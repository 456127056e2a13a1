"""Templates, and the way from messages to a question, a history and evidence."""
