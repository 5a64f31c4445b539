"""The `marginal` policy: dispatch by the income that one more driver would add to the platform."""
