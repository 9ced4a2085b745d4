"""Rule sets: what a compiler may fuse, whether or not it pays. Loops are checked apart from them."""
