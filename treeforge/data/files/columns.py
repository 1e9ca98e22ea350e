"""To be removed."""


def quantity_remedy(name: str) -> str:
    """What the user of a file can do about numbers or dates that are stored as text."""
    return (
        f"Convert it to plain numbers or dates, or pass --categorical {name!r} or --drop {name!r}."
    )
