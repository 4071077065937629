"""Hooks against a server, which runs their logic. The agent waits for each, so their process imports next to nothing.

`json`, `socket`, `ssl` and `typing` would each take longer to load than all the rest. So these modules use the C
modules beneath them, and import anything else only where it is needed.
"""
