"""The commands that work on a state folder. Each imports its heavy parts late, to keep `--help` quick."""
