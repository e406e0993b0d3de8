"""What people ask to know: typed reads that every way in shares."""
