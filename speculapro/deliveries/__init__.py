"""Takes the feed's events to webhooks, Slack and Kafka, at least once."""
