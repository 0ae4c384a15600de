"""Many teams on one fleet: a quiet team's start lag beside noisy work, and the cost of a claim."""
