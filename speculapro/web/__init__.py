"""What the roles that serve HTTP share: listening, refusals, deadlines and OpenAPI."""
