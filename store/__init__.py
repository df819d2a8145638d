"""Tables, queries and migrations, for PostgreSQL and SQLite alike."""
