"""The pages, which are rendered on the server and need nothing from elsewhere."""
