"""Pictures of computations, the stepper, and the notebook display of algrad's objects."""
