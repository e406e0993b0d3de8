"""What people ask to have done. Each function works inside its caller's transaction."""
