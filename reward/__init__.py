"""How good was an episode: grading, heuristics, the judge and their mix."""
