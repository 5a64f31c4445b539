"""The built-in policies, repositioners, pricers and service terms, and the loading of policies by name."""
