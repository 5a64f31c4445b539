"""The value network: a location tower and a time tower, joined by a dot product."""

import math

import h3.api.basic_int as h3
import numpy as np
import torch
from torch import Tensor, nn

from hexcommon.units import DAY_S
from learning.cells import get_resolution
from learning.settings import LearningRules

RESOLUTION_COUNT = 4
HARMONIC_COUNT = 8
# A cell and its six neighbours.
DISK_SIZE = 7


class ValueNetwork(nn.Module):
    """V(t, g) = bucket_means(t) (1 + elu(location(g) . time(t) + bias(t))), which is never negative.

    As in CVNet (Tang et al. 2019, arXiv 2106.04493), a cell activates one hexagon at each of several
    resolutions, and their embeddings are summed. The towers meet only in a dot product, so one matrix
    multiplication evaluates all states.
    """

    embedding_indices: Tensor
    disk_indices: Tensor
    time_features: Tensor
    bucket_means: Tensor

    def __init__(
        self, cells: np.ndarray, buckets: range, bucket_means: np.ndarray, rules: LearningRules
    ) -> None:
        super().__init__()
        embedding_indices = _compute_embedding_indices(cells)
        time_features = _compute_time_features((np.array(buckets) + 0.5) * rules.bucket_s)
        buffers = {
            "embedding_indices": embedding_indices,
            "disk_indices": _compute_disk_indices(cells),
            "time_features": time_features,
            "bucket_means": bucket_means.astype("f4"),
        }
        for name, array in buffers.items():
            self.register_buffer(name, torch.from_numpy(array), persistent=False)
        generator = torch.Generator().manual_seed(rules.neural.seed)

        def create_parameter(input_size: int, output_size: int, scale: float) -> nn.Parameter:
            return nn.Parameter(scale * torch.randn(input_size, output_size, generator=generator))

        # The names of these attributes are the keys of a checkpoint file.
        width = rules.neural.width
        self.embedding = create_parameter(embedding_indices.max() + 1, width, 0.02)
        self.place_in = create_parameter(width, width, width**-0.5)
        self.place_out = create_parameter(width, width, 0.0)
        self.time_in = create_parameter(time_features.shape[1], 2 * width, 1.0)
        self.time_out = create_parameter(2 * width, width + 1, 0.2 * width**-0.5)
        self.offset = create_parameter(1, 1, 0.0)

    def forward(self) -> Tensor:
        """Return the value of every state, with shape (buckets, cells)."""
        location = self._smooth_locations(_gather_rows(self.embedding, self.embedding_indices).sum(dim=1))
        location = self._smooth_locations(location + torch.tanh(location @ self.place_in) @ self.place_out)
        time = torch.tanh(self.time_features @ self.time_in) @ self.time_out
        bias = time[:, :1] + self.offset
        score = torch.addmm(bias, time[:, 1:], location.T)
        return (nn.functional.elu(score) + 1) * self.bucket_means[:, None]

    def compute_ridge_penalty(self) -> Tensor:
        """Return the sum of the squared parameters, except `offset`, which corrects a bias in `bucket_means`."""
        squares = [
            parameter.square().sum() for parameter in self.parameters() if parameter is not self.offset
        ]
        return torch.stack(squares).sum()

    def _smooth_locations(self, location: Tensor) -> Tensor:
        """Average each cell with its neighbours, whose drivers compete for the same orders."""
        return _gather_rows(location, self.disk_indices).mean(dim=1)


def _gather_rows(table: Tensor, indices: Tensor) -> Tensor:
    return table.index_select(0, indices.ravel()).view(*indices.shape, -1)


def _compute_embedding_indices(cells: np.ndarray) -> np.ndarray:
    """Return the embedding rows of each cell and its ancestors, with shape (cells, resolutions)."""
    finest_resolution = get_resolution(cells)
    resolutions = range(finest_resolution, max(finest_resolution - RESOLUTION_COUNT, -1), -1)
    ancestors = [
        [h3.cell_to_parent(cell, resolution) for resolution in resolutions] for cell in cells.tolist()
    ]
    _, indices = np.unique(np.array(ancestors, np.uint64), return_inverse=True)
    return indices.reshape(len(cells), len(resolutions))


def _compute_disk_indices(cells: np.ndarray) -> np.ndarray:
    """Return the indices of each cell and its neighbours. The cell replaces a neighbour that is not in `cells`."""
    index_by_cell = {cell: index for index, cell in enumerate(cells.tolist())}
    disks = []
    for cell, index in index_by_cell.items():
        disk = [index_by_cell.get(neighbour, index) for neighbour in h3.grid_disk(cell)]
        # A pentagon has only five neighbours.
        disks.append([*disk, index][:DISK_SIZE])
    return np.array(disks)


def _compute_time_features(time_s: np.ndarray) -> np.ndarray:
    """Return Fourier features of `time_s`, with amplitudes that fall with the frequency.

    The longest period is two days, so that the start and the end of the day have different features.
    """
    frequencies = np.arange(1, 2 * HARMONIC_COUNT + 1)
    angles = math.pi * time_s[:, None] / DAY_S * frequencies
    return np.column_stack(
        [np.ones(len(time_s)), np.sin(angles) / frequencies, np.cos(angles) / frequencies]
    ).astype("f4")
