"""Local clusters, checks on workers, and the dashboard page."""
