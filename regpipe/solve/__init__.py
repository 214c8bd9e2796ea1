"""Stage 3: β̂ and its covariance, solved centrally."""
