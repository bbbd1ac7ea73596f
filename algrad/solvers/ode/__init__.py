"""Initial value problems, as loops that compile whole.

- `system` has the equations, and `tableaus` and `steppers` have one step of each method.
- `control` chooses the size of each step, for the state and for its derivatives.
- `flow` gives the state at given times, and `survey` finds the times of steps and events.
- `switches` follows a discontinuity that moves with the parameters.
- `operation` makes one operation of a whole run, whose derivatives are such runs too.
  `constants` lets its code serve again when only plain numbers have changed.
- `solution` puts these together, and `trajectory` lays it out as SciPy does, in `ragged` arrays.
"""
