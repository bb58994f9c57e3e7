"""A linear discriminant, from running sums: a mean for each class, and one covariance."""

from functools import cached_property

import torch

from slotstream.taggers.neural.layers import grow

_MOST_COUNTED = 5000  # Past so many vectors, a mean follows the newer ones.
_LEAST_VARIANCE = 0.1  # Of vectors of length one.
_DISTANCE_WEIGHT = 0.3
_SHRINKAGE = 0.7  # Vectors for each dimension: so many make the covariance half their own, and half a sphere.


class ClassSums:
    def __init__(self, width: int) -> None:
        self.counts, self.means = torch.zeros(0), torch.zeros(0, width)
        self.seen, self.scatter = torch.zeros(1), torch.zeros(width, width)

    def add(
        self, vectors: torch.Tensor, classes: torch.Tensor, class_count: int, weight: float = 1.0
    ) -> None:
        """Those of a negative class are unknown, and left out."""
        grow(self.counts, [class_count])
        grow(self.means, [class_count, len(self.scatter)])
        vectors, classes = vectors[classes >= 0], classes[classes >= 0]
        before = vectors - self.means[classes]
        self.counts.index_add_(0, classes, torch.full([len(classes)], weight))
        self.means.index_add_(0, classes, before * (weight / self.counts[classes, None]))
        self.scatter.addmm_(before.T, vectors - self.means[classes], alpha=weight)
        self.counts.clamp_(max=_MOST_COUNTED)
        self.seen += weight * len(classes)


class Discriminant:
    def __init__(self, sums: ClassSums) -> None:
        scatter, width, is_seen = sums.scatter, len(sums.scatter), sums.counts > 0
        variance = max(float(scatter.trace() / sums.seen.clamp(min=1)), _LEAST_VARIANCE) / width
        doubt = _SHRINKAGE * width
        covariance = ((scatter + scatter.T) / 2 + doubt * variance * torch.eye(width)) / (sums.seen + doubt)
        centre = sums.means[is_seen].mean(0).nan_to_num()
        means = (sums.means - centre).T * is_seen
        self._centre, self._root = centre, torch.linalg.cholesky(covariance)
        weights = torch.cholesky_solve(means, self._root)
        # The mean of a few vectors lies too far out, so all are drawn halfway to the same distance.
        distances = (means * weights).sum(0).clamp(min=1e-6).sqrt()
        drawn = (distances.mean() / distances).sqrt()
        self._weights = weights * drawn
        self._distances, self._directions = distances, weights / distances
        self._bias = -((distances * drawn) ** 2) / 2 - centre @ self._weights

    def __call__(self, vectors: torch.Tensor) -> torch.Tensor:
        """(vectors, classes): log-likelihoods, but for a constant."""
        return torch.addmm(self._bias, vectors, self._weights)

    def closeness(self, vectors: torch.Tensor, without: int | None) -> torch.Tensor:
        """To the nearest class but that one, by angle and by distance, where the covariance is a sphere."""
        offsets = vectors - self._centre
        lengths, along = (offsets @ self._whitening).norm(dim=1), offsets @ self._directions
        if without is not None and len(self._distances) > 1:
            along[:, without] = -lengths
        squares = lengths**2 + (self._distances * (self._distances - 2 * along)).amin(1)
        cosines = along.amax(1) / lengths.clamp(min=1e-3)
        return torch.sub(cosines, squares.clamp(min=1).log(), alpha=_DISTANCE_WEIGHT / 2)

    @cached_property
    def _whitening(self) -> torch.Tensor:
        inverse: torch.Tensor = torch.linalg.solve_triangular(
            self._root, torch.eye(len(self._root)), upper=False
        )
        return inverse.T
