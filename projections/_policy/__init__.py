"""Policy files tried against recorded calls."""
