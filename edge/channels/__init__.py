"""What is known of each of a node's channels: its place, its habits, and its part in the analyses."""
