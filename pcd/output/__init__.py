"""What the caller gets: results, and their JSON."""
