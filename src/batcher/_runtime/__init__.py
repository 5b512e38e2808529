"""What a running loop is made of: its marks, its threads and its peer processes."""
