"""Results for people: on the terminal, as a page, and as a table of each row's mode."""
