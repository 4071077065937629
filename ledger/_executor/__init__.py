"""Running tools under the gate: prepare, begin, run the body, settle."""
