"""What pcd is timed against. Each rival has a `prepare(questions)` that returns a `Decide`."""
