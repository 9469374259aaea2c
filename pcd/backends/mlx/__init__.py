"""MLX, through mlx-lm's own model classes."""
