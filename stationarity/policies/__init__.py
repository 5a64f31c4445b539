"""Policy learning and off-policy evaluation on a panel."""
