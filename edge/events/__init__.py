"""Events: when they hold, and what goes with them."""
