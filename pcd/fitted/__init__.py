"""What a fitted schema runs and stores. It needs only numpy."""
