"""Text with its markup set aside. Nothing here knows about models."""
