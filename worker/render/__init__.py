"""Answers as text or Markdown, for the terminal and the pages alike. Text stays text."""
