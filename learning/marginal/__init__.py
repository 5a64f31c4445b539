"""The marginal value of one more driver, learnt from the dual prices of simulated rounds."""
