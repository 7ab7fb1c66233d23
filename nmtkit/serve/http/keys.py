"""Comparing secrets."""

import hashlib
import hmac


def is_same_secret(given: str, expected: str) -> bool:
    """The time that this takes says nothing of the expected secret, not even its length."""
    one, other = (hashlib.sha256(text.encode(errors="surrogatepass")).digest() for text in (given, expected))
    return hmac.compare_digest(one, other)
