"""Statistics of samples: medians, tails, ratios and their intervals."""
