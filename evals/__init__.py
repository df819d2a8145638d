"""Sources and readers that turn bytes into evidence."""
