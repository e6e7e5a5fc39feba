"""The methods of `Diagrams` that come from other layouts and files, or go to them."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from torch import Tensor

from persunravel._runtime.ragged import Sizes
from persunravel.diagrams import _archive, _tables
from persunravel.diagrams._record import Record
from persunravel.diagrams.checks import check_bars
from persunravel.diagrams.layout import with_degrees
from persunravel.diagrams.packing import nest, pack_nested
from persunravel.diagrams.padding import pack_padded, pad
from persunravel.diagrams.rescaling import Rescaling
from persunravel.diagrams.text import FilePath


class Conversions(Record):
    """The constructors and exports of `Diagrams`."""

    @classmethod
    def from_arrays(
        cls,
        samples: Sequence[Any],
        *,
        weights: Sequence[Any] | None = None,
        degrees: int | None = None,
        channels: int | None = None,
        superlevel: bool = False,
    ) -> Self:
        """Pack an array for each sample and degree, as in ripser.py's `dgms`.

        Args:
            samples: `samples[i][d]` holds the (k, 2) bars of sample i in degree d. A sample is a
                list, or a dict by degree.
            weights: Nested like `samples`, with arrays of shape (k,).
            degrees: The number of degrees, by default the most that any sample lists.
            channels: The number of channels, if the layout is `samples[i][c][d]`.
            superlevel: Negate the values, for a filtration that runs downwards.
        """
        bars, sizes = pack_nested(samples, channels, (2,))
        packed_weights = None
        if weights is not None:
            packed_weights, counts = pack_nested(weights, channels, ())
            if not np.array_equal(counts, sizes):
                raise ValueError("weights must be nested like samples, with one weight a bar.")
        sizes = with_degrees(sizes, degrees)
        return cls(bars, sizes, weights=packed_weights, superlevel=superlevel)

    @classmethod
    def from_padded(
        cls,
        padded: Sequence[Any],
        *,
        weights: Sequence[Any] | None = None,
        degrees: int | None = None,
        channels: int | None = None,
        superlevel: bool = False,
    ) -> Self:
        """Pack one (..., k, 2) tensor a degree, dropping the bars whose birth equals their death.

        Args:
            padded: The tensors. Their leading axes are flattened into samples.
            weights: One (..., k) tensor a degree.
            degrees: The number of degrees, by default that of the tensors.
            channels: The number of channels, if the last of the leading axes holds them.
            superlevel: Negate the values, for a filtration that runs downwards.
        """
        bars, sizes, packed_weights = pack_padded(padded, weights, channels)
        return cls(
            bars, with_degrees(sizes, degrees), weights=packed_weights, superlevel=superlevel
        )

    @classmethod
    def from_gudhi(
        cls,
        samples: Sequence[Any],
        *,
        homology_dimensions: int | Sequence[int] | None = None,
        degrees: int | None = None,
        superlevel: bool = False,
    ) -> Self:
        """Pack gudhi's output.

        Args:
            samples: For each sample what `persistence()` returned, `[(degree, (birth, death)), …]`.
                The four lists of `extended_persistence()` become four channels, with each bar
                stored as (least, greatest).
            homology_dimensions: For the output of a `gudhi.sklearn` transformer, its own setting.
            degrees: The number of degrees, by default the fewest that hold the bars.
            superlevel: Negate the values, for a filtration that runs downwards.
        """
        return cls._adopt(_tables.from_gudhi(samples, homology_dimensions), degrees, superlevel)

    @classmethod
    def from_giotto(
        cls, triples: Any, *, degrees: int | None = None, superlevel: bool = False
    ) -> Self:
        """Pack giotto-tda's output, without its padding.

        Args:
            triples: (samples, k, 3) births, deaths and degrees, or a list of (k, 3).
            degrees: The number of degrees, by default the fewest that hold the bars.
            superlevel: Negate the values, for a filtration that runs downwards.
        """
        return cls._adopt(_tables.from_triples(triples), degrees, superlevel)

    @classmethod
    def from_cripser(
        cls, samples: Sequence[Any], *, degrees: int | None = None, superlevel: bool = False
    ) -> Self:
        """Pack cripser's output.

        Args:
            samples: A table for each sample, whose rows start with degree, birth and death.
            degrees: The number of degrees, by default the fewest that hold the bars.
            superlevel: Negate the values, for a filtration that runs downwards.
        """
        return cls._adopt(_tables.from_cripser(samples), degrees, superlevel)

    @classmethod
    def from_torch_topological(
        cls, output: Any, *, degrees: int | None = None, superlevel: bool = False
    ) -> Self:
        """Pack the output of a layer of torch_topological.

        Args:
            output: Nested lists of `PersistenceInformation`, or what `make_tensor` makes of them.
            degrees: The number of degrees, by default the fewest that hold the bars.
            superlevel: Negate the values, for a filtration that runs downwards.
        """
        return cls._adopt(_tables.from_torch_topological(output), degrees, superlevel)

    @classmethod
    def _adopt(cls, packed: tuple[Tensor, Sizes], degrees: int | None, superlevel: bool) -> Self:
        bars, sizes = packed
        return cls(bars, with_degrees(sizes, degrees), superlevel=superlevel)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read what `save` wrote, onto the CPU. Nothing is unpickled, and the bars are checked."""
        saved = _archive.read(path)
        loaded = cls(
            saved["bars"],
            saved["sizes"],
            weights=saved.get("weights"),
            generators=saved.get("generators"),
        )
        loaded._truncated = bool(saved.get("truncated", False))
        if "uncomputed" in saved:
            loaded._uncomputed = tuple(map(tuple, saved["uncomputed"].tolist()))
        if "rescaling" in saved:
            loaded._rescaling = Rescaling.from_dict(json.loads(str(saved["rescaling"])))
        elif "range_intervals" in saved:
            loaded._rescaling = Rescaling("unknown", tuple(saved["range_intervals"].tolist()))
        return loaded

    def save(self, path: FilePath) -> None:
        """Write the whole batch to `path`, a NumPy archive, which is replaced atomically."""
        x = self._current()
        if x._seal.extent is None:  # A file that `load` refuses must not replace a good one.
            check_bars(x._bars.detach(), x._weights, x._layout.offsets, x.sizes.shape)
        _archive.write(
            path,
            x.dtype,
            bars=x._bars,
            sizes=x.sizes,
            weights=x._weights,
            generators=x._generators,
            range_intervals=x.range_intervals,
            rescaling=json.dumps(dataclasses.asdict(x.rescaling)),
            truncated=x.truncated,
            uncomputed=x._uncomputed or None,
        )

    def to_arrays(self, *, weights: bool = False) -> Any:
        """Return NumPy copies of the bars, nested as `from_arrays` takes them.

        With `weights=True`, which a weighted batch requires, return `(bars, weights)`.
        """
        return self._export(nest, weights)

    def to_padded(self, *, weights: bool = False) -> Any:
        """Return one (samples, [channels,] k, 2) tensor a degree, padded with bars (0, 0).

        With `weights=True`, which a weighted batch requires, return `(bars, weights)`.
        """
        return self._export(pad, weights)

    def _export(self, lay_out: Callable[[Tensor, Sizes], Any], weights: bool) -> Any:
        if self.weighted and not weights:
            raise ValueError("These bars have weights. Pass weights=True to get (bars, weights).")
        bars = lay_out(self._current()._bars, self._layout.sizes)
        if not weights:
            return bars
        return bars, lay_out(self.weights_or_ones(), self._layout.sizes)
