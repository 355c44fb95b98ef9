"""Amounts as people read them."""


def dollars(usd: float) -> str:
    """In cents, unless that would hide a small amount."""
    if usd >= 0.1 or usd == round(usd, 2):
        return f"${usd:.2f}"
    return f"${usd:.4f}" if usd >= 0.0001 else "under $0.0001"
