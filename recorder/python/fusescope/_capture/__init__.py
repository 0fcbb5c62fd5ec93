"""Connects the native recorder to PyTorch for one pass, and puts back what that pass changed."""
