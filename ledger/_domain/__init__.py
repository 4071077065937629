"""Events and aggregates. Pure: time and ids are passed in. Field names here are the stored format."""
