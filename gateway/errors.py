"""The error that users are meant to read."""


class GatewayError(Exception):
    """Something that the user can put right. The message names the cause and the remedy."""
