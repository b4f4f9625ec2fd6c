"""A run's report: one HTML file that makes no request."""
