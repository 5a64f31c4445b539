"""Detection and removal of nuisance effects: subject fixed effects, seasonality and common shocks."""
