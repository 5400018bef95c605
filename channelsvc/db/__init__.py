"""SQL: tables, queries and migrations."""
