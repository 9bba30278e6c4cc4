"""Times as logs write them."""


def clock_seconds(text: str) -> float:
    """Seconds from a number or from [days:]hh:mm:ss. Anything else is a ValueError."""
    parts = text.split(":")
    if len(parts) == 1:
        return float(text)
    if len(parts) not in (3, 4):
        raise ValueError(text)
    return sum(float(part) * unit for part, unit in zip(reversed(parts), (1, 60, 3600, 86400), strict=False))
