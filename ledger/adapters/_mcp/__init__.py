"""The MCP proxy behind `ledger mcp`. It relays raw JSON-RPC, and hands each `tools/call` to the pipeline.

client → `stdio_front` or `http_front` → `conversation` → (`calls` →) `link` → `process` or `remote` → server
"""
