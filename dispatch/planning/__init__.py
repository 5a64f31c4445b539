"""From a round's pairs to its matches: the policy's contract, the matcher and the planner."""
