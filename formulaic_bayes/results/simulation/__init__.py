"""New tables drawn from a model, and the states and replays of learners."""
