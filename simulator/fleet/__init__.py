"""The drivers' shifts, the size of the fleet, and the cruising models of free drivers."""
