"""Questions put to the replay engine: how long, why, and what to change."""

# Here, so that the commands' help needs none of the engine.
CALIBRATION_SECONDS = 12.0
TUNING_TARGETS = ("rankscope", "openmpi", "mpich", "mpich-env")
