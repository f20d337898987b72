"""Tools for studying cells: check, compare, time and look inside."""
