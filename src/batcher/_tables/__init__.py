"""Tables: where the elements that row numbers stand for come from."""
