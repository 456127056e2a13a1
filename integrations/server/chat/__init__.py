"""OpenAI's routes: a writer's choices, each scored against the evidence in its request."""
