"""Values on their way into the record: frozen as JSON, and without their secrets."""
