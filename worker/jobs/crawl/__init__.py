"""What a crawl keeps in Postgres: its frontier, the refs it has seen, and its turn."""
