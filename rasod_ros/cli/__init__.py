"""The `rasod` command."""
