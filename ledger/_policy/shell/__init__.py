"""Reading bash. Nothing here knows of rules or requests.

`parser.parse_shell` gives a text's `Script`, `wrappers.reachable` adds what its commands start in turn, and
`options.read_arguments` tells a command's options from its operands.
"""
