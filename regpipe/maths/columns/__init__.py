"""The columns of a model: their layout, their levels, a batch of rows, and linear functions of them."""
