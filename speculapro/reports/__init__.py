"""What is written for the regulator and for auditors."""
