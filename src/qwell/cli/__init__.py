"""The `qwell` command."""
