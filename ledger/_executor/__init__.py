"""The pipeline that governs a call, and the layers that call it."""
