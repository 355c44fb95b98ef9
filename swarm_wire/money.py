"""Amounts as people read them."""


def dollars(usd: float) -> str:
    """In cents, unless that would hide a small amount."""
    return f"${usd:.2f}" if usd >= 0.1 or usd == round(usd, 2) else f"${usd:.4f}"
