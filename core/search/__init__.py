"""Full-text search. SPARK cuts text into words itself, so that both databases find the same."""
