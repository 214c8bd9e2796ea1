"""Stage 5: commit the run, bring `latest` up to date, and tidy the stored statistics."""
