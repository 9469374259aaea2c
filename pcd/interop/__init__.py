"""The schemas and tools that people already have, read into ours."""
