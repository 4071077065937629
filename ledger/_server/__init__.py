"""All that is served over HTTP: the viewer (`server`), and the gate for a team with that viewer beside it (`team`)."""
