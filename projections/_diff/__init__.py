"""Where one run parted from another."""
