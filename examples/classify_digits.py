"""Read a few drawn digits with the converted classifier: classify_digits.py MODEL.tflite"""

import sys

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

INK = {".": 0.0, "+": 0.5, "#": 1.0}
DRAWING = """\
..+##...  ..+##+..  ....#+..  ..#####.  ..+##+..
..#++#..  ..#++#..  ...##...  ..+++##.  ..#++#..
.+#..#+.  .....#..  ..+#....  .....#+.  ..#++#..
.+#..++.  ....+#..  ..#+.#+.  ..+####.  ..+##...
.+#..++.  ....#+..  .+#++#+.  ..+##+..  ..+##+..
.+#..#+.  ...##...  .+####+.  ...#+...  ..#..#+.
..#++#..  ..##+++.  ....#+..  ..+#....  ..#++#+.
..+##...  ..#####.  ....#...  ..#+....  ..+##+..
"""


def images(drawing: str) -> NDArray[np.float32]:
    """The digits of a drawing, shaped as the ONNX model took them: [batch, 1, 8, 8]."""
    digits = zip(*(line.split() for line in drawing.splitlines()), strict=True)
    pixels = [[[[INK[mark] for mark in row] for row in digit]] for digit in digits]
    return np.array(pixels, np.float32)


def main(path: str) -> None:
    classify = Interpreter(path).get_signature_runner()
    probabilities = classify(image=images(DRAWING))["probabilities"]
    print(f"\n{DRAWING}")
    print("  ".join(f"{row.argmax()} ({row.max():.0%})".ljust(8) for row in probabilities))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
