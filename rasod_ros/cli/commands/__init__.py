"""One module per command. The file name is the command's name, and the docstring is its help.

Each module defines `add_arguments(parser)` and `run_command(args)`. The latter imports the
workflow lazily, which keeps `rasod --help` fast, and raises `RasodError` to exit with status 1.
"""
