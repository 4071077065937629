"""How each command's answer looks on a terminal. They are apart from the commands, so that help need not load them."""
