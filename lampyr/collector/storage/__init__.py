"""The database: its tables, what their rows mean, and reading them."""
