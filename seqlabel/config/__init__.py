"""Settings: frozen dataclasses from which flags, recipe keys and keyword arguments are made."""
