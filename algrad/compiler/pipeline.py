"""From a traced program to something that runs."""
import numpy as np
from algrad.backends.eval import NUMPY


def simplified(program):
    return program


class executable:
    def __init__(self, program):
        self.program = program

    def run(self, *args):
        return [NUMPY.copy(y) for y in self.program.run(NUMPY, *args)]

    def entry(self, inputs, nest, otherwise):
        return None
