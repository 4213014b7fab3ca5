"""One module a group of commands, each with `register(app)`."""
