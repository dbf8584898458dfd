"""What a sweep found, as typed data and in plain words."""
