"""Sample a job from outside, and charge the samples to loops and inlined calls."""
