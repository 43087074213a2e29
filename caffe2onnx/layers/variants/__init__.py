"""What one fork makes of a common type. The common converter calls these, and they register nothing themselves."""
