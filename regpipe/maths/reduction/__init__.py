"""What a pass over the rows computes, and what it gives back."""
