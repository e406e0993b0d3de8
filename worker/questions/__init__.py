"""What people ask to know: a module for each question. See docs/design/architecture.md."""
