"""Whether a commit's files have a change. History proposes an answer, and the files decide."""
