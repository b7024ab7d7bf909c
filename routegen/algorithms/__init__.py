"""The routing algorithms that several engines, and repairs, share."""
