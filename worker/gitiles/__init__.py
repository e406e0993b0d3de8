"""The only package that speaks HTTP to a host."""
