"""Every token follows from the collector's own, so none is stored."""

import hmac

LEAST_TOKEN_LENGTH = 16
READER = "~reader"  # no gateway can have this name


def token_for(own_token: str, gateway: str | None) -> str:
    """A token that writes as this gateway and does nothing else or, for None, one that only reads."""
    name = gateway or READER
    return f"{name}.{hmac.new(own_token.encode(), name.encode(), 'sha256').hexdigest()[:32]}"
