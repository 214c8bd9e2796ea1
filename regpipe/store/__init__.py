"""What lives under `out`, and the rules that keep it whole through crashes and rival writers."""
