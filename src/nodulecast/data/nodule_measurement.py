"""One nodule on one scan, as the guidelines receive it."""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, fields
from itertools import pairwise

from nodulecast.data.annotations import ReaderFindings
from nodulecast.data.scales import Density, require_density
from nodulecast.errors import InputError, require_number

_MAX_LENGTH_MM = 1000
_OPTIONAL_LENGTHS = (
    "solid_mm",
    "solid_long_axis_mm",
    "axial_long_axis_mm",
    "segmented_diameter_mm",
    "segmented_solid_mm",
)
_FLAGS = ("spiculated", "upper_lobe", *(field.name for field in fields(ReaderFindings)))


def round_length(length_mm: float) -> float:
    """Round to 0.1 mm, with halves rounded up."""
    return round(length_mm + 1e-9, 1)


@dataclass(frozen=True)
class NoduleMeasurement(ReaderFindings):
    """The size, density and findings of a nodule on one scan. Lengths are in mm.

    Attributes:
        day: the scan's time in days, from any origin.
        long_axis_mm: with `short_axis_mm`, in the plane of the largest mean diameter. Both are 0 if it is absent.
        solid_mm: the mean diameter of the solid part; needed for a part-solid nodule.
        solid_long_axis_mm: the longest diameter of the solid part; by default `solid_mm`.
        axial_long_axis_mm: the longest axial diameter; by default `long_axis_mm`.
        segmented_diameter_mm: the mask's mean diameter, if the reader has corrected an axis; else None.
        segmented_solid_mm: the mask's solid part, if the reader has corrected it; else None.
        measured_density: the class that attenuation alone gives, if `density` is an unconfirmed suggestion; else None.

    Raises:
        InputError: a value has the wrong type or is out of range.

    Example:
        >>> NoduleMeasurement(day=0, density="solid", long_axis_mm=7, short_axis_mm=6).mean_diameter_mm
        6.5
    """

    day: float
    density: Density
    long_axis_mm: float
    short_axis_mm: float
    solid_mm: float | None = None
    volume_mm3: float | None = None
    _: KW_ONLY
    mass_mg: float | None = None
    solid_long_axis_mm: float | None = None
    axial_long_axis_mm: float | None = None
    spiculated: bool = False
    upper_lobe: bool | None = None
    segmented_diameter_mm: float | None = None
    segmented_solid_mm: float | None = None
    measured_density: Density | None = None

    def __post_init__(self) -> None:
        require_number("day", self.day)
        require_density(self.density)
        require_density(self.measured_density or self.density)
        if (self.long_axis_mm, self.short_axis_mm) != (0, 0):
            require_number("long_axis_mm", self.long_axis_mm, above=0, below=_MAX_LENGTH_MM)
            require_number("short_axis_mm", self.short_axis_mm, above=0, below=_MAX_LENGTH_MM)
            if self.volume_mm3 is not None:
                require_number("volume_mm3", self.volume_mm3, above=0)
        for name in (*_OPTIONAL_LENGTHS, "mass_mg"):
            value = getattr(self, name)
            if value is not None and require_number(name, value) < 0:
                raise InputError(f"{name} is {value:g}; give 0 or more.")
        for name in _FLAGS:
            if getattr(self, name) not in (True, False, None):
                raise InputError(f"{name} is {getattr(self, name)!r}; give True or False.")
        if self.density == "part-solid" and self.solid_mm is None:
            raise InputError("solid_mm is missing; give the diameter of a part-solid nodule's solid part.")

    @classmethod
    def absent(cls, day: float) -> "NoduleMeasurement":
        """A scan that shows the nodule's location without the nodule."""
        return cls(day, "solid", 0, 0)

    @property
    def is_present(self) -> bool:
        return self.long_axis_mm > 0

    @property
    def mean_diameter_mm(self) -> float:
        """Rounded to 0.1 mm."""
        return round_length((self.long_axis_mm + self.short_axis_mm) / 2)

    @property
    def max_diameter_mm(self) -> float:
        return round_length(max(self.long_axis_mm, self.short_axis_mm, self.axial_long_axis_mm or 0))

    @property
    def solid_diameter_mm(self) -> float:
        """`solid_mm` rounded to 0.1 mm. Where it is not given, all of a solid nodule and none of another."""
        if self.density == "solid" and not self.solid_mm:
            return self.mean_diameter_mm
        return round_length(self.solid_mm or 0)

    @property
    def sizing_volume_mm3(self) -> int:
        """The volume for size thresholds: 0 if it is unknown, or if the reader's calipers overrule the mask."""
        return round(self.volume_mm3 or 0) if self.segmented_diameter_mm in (None, self.mean_diameter_mm) else 0

    @property
    def estimated_volume_mm3(self) -> float:
        """`volume_mm3`, or else the volume of a sphere of the mean diameter."""
        return self.volume_mm3 or math.pi / 6 * ((self.long_axis_mm + self.short_axis_mm) / 2) ** 3


def require_history(history: Iterable[NoduleMeasurement]) -> list[NoduleMeasurement]:
    """Return `history` sorted by day.

    Raises:
        InputError: `history` is empty, holds another type, or holds two measurements of one day.
    """
    if not isinstance(history, Iterable):
        raise InputError(f"history is a {type(history).__name__}; give a list of NoduleMeasurement, oldest first.")
    measurements = list(history)
    if not measurements:
        raise InputError("history is empty; give at least the current scan's NoduleMeasurement.")
    for measurement in measurements:
        if not isinstance(measurement, NoduleMeasurement):
            raise InputError(f"history holds a {type(measurement).__name__}; give a list of NoduleMeasurement.")
    measurements.sort(key=lambda measurement: measurement.day)
    for prior, later in pairwise(measurements):
        if prior.day == later.day:
            raise InputError(f"history holds two measurements on day {prior.day:g}; keep one of them.")
    return measurements
