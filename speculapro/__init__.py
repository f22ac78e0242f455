"""Real-time transaction monitoring for banks and mobile-money operators."""
