"""The local stack, generated traffic and the demo."""
