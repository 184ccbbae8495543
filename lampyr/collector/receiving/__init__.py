"""From a payload to a commit, and asking gateways for what is missing."""
