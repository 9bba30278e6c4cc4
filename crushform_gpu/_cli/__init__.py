"""The `crushform` command."""
