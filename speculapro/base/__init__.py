"""What any part may use: errors, settings, telemetry, YAML and typed times."""
