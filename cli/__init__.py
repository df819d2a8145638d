"""The `livegate` command."""
