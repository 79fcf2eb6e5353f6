"""From one configuration to one point."""
