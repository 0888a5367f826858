"""Reads the books and tables that users bring, and turns them into examples."""
