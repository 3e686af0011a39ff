"""A voxel array with its position in patient space."""

from __future__ import annotations

import reprlib
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product
from types import SimpleNamespace
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from nodulecast.errors import InputError
from nodulecast.imaging.provenance import FORECAST_TAG, refuse_forecast

Array = NDArray[Any]
Box = tuple[slice, ...]

_SHEAR_TOLERANCE = 0.01  # the cosine between two axes; it changes a length by at most 0.5%
_CORNERS = np.array(list(product((0.0, 1.0), repeat=3)))


@dataclass(frozen=True, eq=False)
class Volume:
    """An array indexed (z, y, x). Cropping and reorienting give views, so a scan is never copied.

    Attributes:
        origin: the LPS point of voxel (0, 0, 0).
        axis_vectors: row ``i`` is the LPS step, in mm, of one voxel along array axis ``i``.
    """

    array: Array
    origin: Array
    axis_vectors: Array

    @classmethod
    def from_image(cls, image: sitk.Image, role: str = "image") -> Volume:
        """View a 3D scalar image, and raise an `InputError` that names `role` for anything else or a forecast."""
        if not isinstance(image, sitk.Image):
            raise InputError(f"The {role} is a {type(image).__name__}; pass a SimpleITK image.")
        if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
            raise InputError(
                f"The {role} has {image.GetDimension()} dimensions and {image.GetNumberOfComponentsPerPixel()} "
                "values a voxel; use a 3D volume with one value a voxel."
            )
        refuse_forecast(role, is_forecast=image.HasMetaDataKey(FORECAST_TAG))
        axis_vectors = (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()).T[::-1]
        # SimpleITK 2's view does not keep its image alive. `buffer` does, as the base of the array and of its views.
        view = sitk.GetArrayViewFromImage(image)
        buffer = SimpleNamespace(__array_interface__=view.__array_interface__, view=view, image=image)
        return cls(np.asarray(buffer), np.array(image.GetOrigin()), axis_vectors)

    @classmethod
    def from_axial_array(cls, array: Array, spacing: ArrayLike, origin: ArrayLike = (0.0, 0.0, 0.0)) -> Volume:
        """Make an axis-aligned volume; `spacing` is (z, y, x), like the array."""
        return cls(array, np.asarray(origin, float), np.diag(np.asarray(spacing, float))[:, ::-1])

    def to_image(self) -> sitk.Image:
        array = self.array.astype(np.uint8) if self.array.dtype == bool else self.array
        image = sitk.GetImageFromArray(array, isVector=array.ndim == 4)
        image.SetOrigin(self.origin.tolist())
        image.SetSpacing(self.spacing[::-1].tolist())
        image.SetDirection(self.directions[::-1].T.ravel().tolist())
        return image

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape[:3]

    @cached_property
    def spacing(self) -> Array:
        return np.linalg.norm(self.axis_vectors, axis=1)

    @property
    def directions(self) -> Array:
        return self.axis_vectors / self.spacing[:, None]

    @cached_property
    def _inverse_axes(self) -> Array:
        return np.linalg.inv(self.axis_vectors)

    @cached_property
    def voxel_mm3(self) -> float:
        return float(abs(np.linalg.det(self.axis_vectors)))

    def to_points(self, indices: ArrayLike) -> Array:
        return self.origin + np.asarray(indices) @ self.axis_vectors

    def to_indices(self, points: ArrayLike) -> Array:
        return (np.asarray(points) - self.origin) @ self._inverse_axes

    def require_point(self, point_lps: ArrayLike) -> Array:
        """Return the point as an array, and raise `InputError` unless it is three numbers within the volume."""
        point = parse_point(point_lps)
        if not self.contains_points(point):
            raise InputError(
                f"The point {tuple(point.round(1).tolist())} lies outside the scan; give it in LPS and mm."
            )
        return point

    def contains_points(self, points: ArrayLike) -> Array:
        indices = self.to_indices(points)
        return np.asarray(((indices > -0.501) & (indices < np.array(self.shape) - 0.499)).all(axis=-1))

    def get_corners(self) -> Array:
        """Get the eight outer corners, as LPS points."""
        return self.to_points(_CORNERS * self.shape - 0.5)

    def measure_nonzero_mm3(self) -> float:
        """Return the volume of the non-zero voxels."""
        return float(np.count_nonzero(self.array) * self.voxel_mm3)

    def with_array(self, array: Array) -> Volume:
        return Volume(array, self.origin, self.axis_vectors)

    def crop(self, box: Box) -> Volume:
        return Volume(self.array[box], self.to_points([axis.start for axis in box]), self.axis_vectors)

    def get_box_around(self, centre: ArrayLike, half_mm: ArrayLike) -> Box:
        """Get the voxels within `half_mm` of the index `centre` along each axis, clipped to the array."""
        half_size = np.asarray(half_mm) / self.spacing + 1e-3  # a tie must not depend on rounding
        starts = np.ceil(np.asarray(centre) - half_size).tolist()
        stops = np.floor(np.asarray(centre) + half_size + 1).tolist()
        return tuple(
            slice(int(min(max(start, 0), size)), int(min(max(stop, 0), size)))
            for start, stop, size in zip(starts, stops, self.shape, strict=True)
        )

    def to_canonical(self) -> Volume:
        """Reorient, as a view, so that the axes run towards the head, the back and the left."""
        alignment = self.directions[:, ::-1]
        if alignment.diagonal().min() > 0.75:
            return self
        order = list(max(permutations(range(3)), key=lambda axes: np.abs(alignment[list(axes), range(3)]).sum()))
        is_flipped = alignment[order, range(3)] < 0
        array, axis_vectors = self.array.transpose(order), self.axis_vectors[order]
        origin = self.origin + (is_flipped * (np.array(array.shape) - 1)) @ axis_vectors
        array = np.flip(array, tuple(np.flatnonzero(is_flipped)))
        return Volume(array, origin, np.where(is_flipped[:, None], -axis_vectors, axis_vectors))

    @property
    def is_sheared(self) -> bool:
        directions = self.directions
        return bool(np.abs(directions @ directions.T - np.eye(3)).max() > _SHEAR_TOLERANCE)

    def remove_shear(self, fixed_index: ArrayLike | None = None, outside: float | None = None) -> Volume:
        """Shift each slice of a gantry-tilted scan within its plane, so that the axes are orthogonal.

        The shifts are whole pixels, which leaves the values, the noise and a mask's voxel count unchanged.

        Args:
            fixed_index: the voxel that keeps its index; by default the central one.
            outside: the value for voxels that are shifted in; None repeats the edge.
        """
        normal = np.cross(self.directions[2], self.directions[1])
        normal /= np.linalg.norm(normal)
        column_direction = np.cross(normal, self.directions[2])
        slice_vector = normal * (normal @ self.axis_vectors[0])
        row_vector = column_direction * (column_direction @ self.axis_vectors[1])
        axis_vectors = np.array([slice_vector, row_vector, self.axis_vectors[2]])
        fixed_index = np.round((np.array(self.shape) - 1) / 2 if fixed_index is None else np.asarray(fixed_index))
        # The offset keeps a shift of exactly half a pixel from rounding differently along a row.
        origin = self.to_points(fixed_index + np.array([0, 1e-4, 1e-4])) - fixed_index @ axis_vectors
        return self.resample_onto(Volume(self.array, origin, axis_vectors), outside, order=0)

    def resample_onto(self, like: Volume, outside: float | None, *, order: int = 1) -> Volume:
        """Interpolate at the voxels of `like`, as float32.

        Args:
            outside: the value beyond this volume; None repeats the edge.
            order: 1 for linear interpolation, 0 for the nearest neighbour.
        """
        array = ndimage.affine_transform(
            self.array.astype(np.float32),
            (like.axis_vectors @ self._inverse_axes).T,
            offset=self.to_indices(like.origin),
            output_shape=like.shape,
            order=order,
            mode="nearest" if outside is None else "grid-constant",
            cval=outside or 0.0,
        )
        return like.with_array(array)

    def average_blocks(self, factors: Array) -> Volume:
        """Downsample by an integer factor for each axis, as float32. An incomplete last block is dropped."""
        shape = np.array(self.shape) // factors
        total = np.zeros(shape, np.float32)
        for offsets in np.ndindex(*factors):
            total += self.array[tuple(map(slice, offsets, shape * factors, factors))]
        return Volume(
            total / int(factors.prod()), self.to_points((factors - 1) / 2), self.axis_vectors * factors[:, None]
        )


def parse_point(point_lps: object) -> Array:
    """Convert three finite numbers to an array, and raise `InputError` for anything else."""
    try:
        point = np.asarray(point_lps, float)
    except (TypeError, ValueError):
        point = np.empty(0)
    if point.shape != (3,) or not np.isfinite(point).all():
        raise InputError(f"The point is {reprlib.repr(point_lps)}; give three numbers, in LPS and mm.")
    return point


def find_bounding_box(array: Array) -> Box | None:
    """Find the smallest box that holds every non-zero voxel, without copying the array; None if there is none."""
    box = [slice(0, size) for size in array.shape]
    for axis in sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])):
        other_axes = tuple(other for other in range(array.ndim) if other != axis)
        used_indices = np.flatnonzero(array[tuple(box)].any(axis=other_axes))
        if used_indices.size == 0:
            return None
        box[axis] = slice(int(used_indices[0]), int(used_indices[-1]) + 1)
    return tuple(box)


def select_top_voxels(levels: Array, count: int) -> Array:
    """Select the `count` highest positive voxels, which gives a mask of exactly the requested volume."""
    candidates = np.flatnonzero(levels > 0)
    if candidates.size > count:
        candidates = candidates[np.argpartition(-levels.ravel()[candidates], count)[:count]]
    mask = np.zeros(levels.shape, bool)
    mask.ravel()[candidates] = True
    return mask


def compute_dice(first: Array, second: Array) -> float:
    total_count = int(np.count_nonzero(first) + np.count_nonzero(second))
    return 2 * int(np.count_nonzero(first & second)) / max(total_count, 1)
