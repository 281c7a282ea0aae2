"""Results in, text or bytes out. Nothing here prints or measures."""
