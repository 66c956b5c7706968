"""How well scores match targets. Every figure comes from sums over blocks, so data can stream."""
