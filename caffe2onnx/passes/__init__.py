"""Rewrites between the traced net and the file. Each pass is a small module that matches, and then rewrites."""
