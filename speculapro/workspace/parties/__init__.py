"""What is known of customers, accounts and counterparties."""
