"""recorder.cases: writes the verdict of each snapshot in tests/cases that has none.

The others stay, so that recording one case cannot excuse a change in another.
"""

import record
from recorder.write import save_lines
from verdicts import diagnosis

if __name__ == "__main__":
    for snapshot in sorted(record.CASES.glob("*.json")):
        path = snapshot.with_suffix(".verdict")
        if not path.exists():
            save_lines(path, "What every build must make of this snapshot.", diagnosis(snapshot))
