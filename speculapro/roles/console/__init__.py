"""The console role: pages for people, and the management API for their programs."""
