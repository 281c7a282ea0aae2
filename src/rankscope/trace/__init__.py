"""What each rank did, in order and without dates, and the files that hold it."""
