"""What one fork makes of a common type. The common reference calls these, and they register nothing themselves."""
