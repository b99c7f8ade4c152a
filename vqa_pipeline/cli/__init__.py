"""The `vqa` command: its options in app.py, and a module for each longer subcommand."""
