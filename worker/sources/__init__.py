"""How a host is read. This is the only package that speaks HTTP to one."""
