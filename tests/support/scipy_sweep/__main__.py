import re
import sys

import numpy as np

from scipy_sweep.errors import ENTRIES, errors


def report(points=100, pattern=""):
    for entry in (entry for entry in ENTRIES if re.search(pattern, entry.name)):
        line, notes = f"{entry.name:28}", []
        for kind, found in errors(entry, int(points)).items():
            ranked = sorted(found, key=lambda row: np.nan_to_num(row[0], nan=np.inf))
            bad = [row for row in ranked if not row[0] <= 1e-6]
            line += f"  {kind} {ranked[-1][0]:.0e} ({len(bad)} of {len(found)} over 1e-6)"
            notes += [f"    {kind} {e:.0e} in argument {i} at {x}" for e, i, x in bad[-1:]]
        print(line, *notes, sep="\n", flush=True)


report(*sys.argv[1:])
