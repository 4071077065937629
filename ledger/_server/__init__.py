"""The viewer: pages and JSON over HTTP, and the answers that a person gives there."""
