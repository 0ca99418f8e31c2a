"""One round of one seed: the environment, the play and the sums from which regret is read."""
