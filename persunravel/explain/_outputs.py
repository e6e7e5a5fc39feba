"""Which class each of a model's outputs speaks for."""

import numbers
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from persunravel.functional._svm import class_pairs


def class_name(label: Any) -> str:
    """A label in words. A bare number would look like a value."""
    return label if isinstance(label, str) else f"class {label}"


class Direction(NamedTuple):
    """A weighted sum of the outputs, and in words what its two signs speak for, if that is known."""

    coefficients: NDArray[np.float64]
    positive: str = ""
    negative: str = ""


@dataclass(frozen=True)
class Outputs:
    """The meaning of a model's outputs.

    Attributes:
        classes: The labels, if the model is a classifier that knows them.
        pairwise: Whether more than two classes have an output for each pair, as in an SVM.
        regression: Whether the outputs are predicted values.
    """

    classes: tuple[Any, ...] = ()
    pairwise: bool = False
    regression: bool = False

    def direction(self, output: Any, count: int) -> Direction:
        """What `output=` asks for among `count` outputs: a class, a pair of them, or an index."""
        scores = self._scores(count)
        if len(scores) == 0:
            words = ("higher", "lower") if self.regression else ()
            return Direction(np.eye(count)[self._index(output, count)], *words)
        if isinstance(output, tuple | list):
            if len(output) != 2 or output[0] == output[1] or not set(output) <= set(self.classes):
                raise ValueError(f"output={output} must be two of the classes {self.classes}.")
            first, second = map(self.classes.index, output)
        elif output in self.classes:
            first, second = self.classes.index(output), None
        elif count == 1:
            self._index(output, count)
            first, second = 1, 0
        elif self.pairwise:
            first, second = class_pairs(len(self.classes))[self._index(output, count)]
        else:
            first, second = self._index(output, count), None
        if len(self.classes) == 2:
            second = 1 - first
        positive = class_name(self.classes[first])
        if second is None:
            return Direction(scores[first], positive, "other classes")
        coefficients = scores[first] - scores[second]
        if self.pairwise:  # Only the pair's own output is in both of their scores.
            coefficients = np.sign(scores[first]) * np.abs(np.sign(scores[second]))
        return Direction(coefficients, positive, class_name(self.classes[second]))

    def _scores(self, count: int) -> NDArray[np.float64]:
        """Each class's score as a sum of the outputs, (classes, count); no rows if that is unknown."""
        classes = len(self.classes)
        if classes == 2 and count == 1:
            return np.array([[-0.5], [0.5]])
        if self.pairwise and count == len(class_pairs(classes)):
            firsts, seconds = np.array(class_pairs(classes)).T
            signs: NDArray[np.float64] = np.eye(classes)[:, firsts] - np.eye(classes)[:, seconds]
            return signs / (classes - 1)
        if classes == count:
            return np.eye(count)
        return np.empty((0, count))

    def _index(self, output: Any, count: int) -> int:
        if output is None and count == 1:
            return 0
        if isinstance(output, numbers.Integral) and 0 <= int(output) < count:
            return int(output)
        choices = f"of the classes {self.classes}" if self.classes else f"from 0 to {count - 1}"
        raise ValueError(
            f"There are {count} outputs, but got output={output!r}. Pass one {choices}."
        )
