"""Measured change between two scans, and its measurement error."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from nodulecast.data.measurement import compute_sphere_diameter_mm
from nodulecast.data.nodule_measurement import NoduleMeasurement, round_length
from nodulecast.errors import InputError

GROWTH_VOLUME_RATIO = 1.25  # BTS 2015: a definition of growth, not an error bound
GROWTH_DIAMETER_GAIN_MM = 1.5  # Lung-RADS v2022
FAST_DOUBLING_DAYS = 400  # BTS 2015

# The lowest and highest ratio between same-day rescans. Solid: de Hoop et al. 2009. Subsolid: Scholten et al. 2015.
_SMALL_SOLID_MM = 8
_SMALL_SOLID_VOLUME_LIMITS = (1 / 1.256, 1.256)
_SOLID_VOLUME_LIMITS = (1 / 1.171, 1.171)
_SUBSOLID_VOLUME_LIMITS = (0.65, 1.29)
_SUBSOLID_MASS_LIMITS = (0.72, 1.30)
_MIN_CONSOLIDATION_RATIO = 1.25  # of mass per volume; from -500 to -375 HU


def compute_doubling_time_days(ratio: float, days: float) -> float:
    """Return t ln 2 / ln(V2 / V1): negative for a nodule that shrank, and infinite for an unchanged one."""
    return days * math.log(2) / math.log(ratio) if ratio != 1 else math.inf


@dataclass(frozen=True)
class Change:
    """The change of a nodule that is present on two scans. Made by `compute_change`.

    A length that the reader has corrected on only one of the scans is compared by the masks' values on both.
    """

    prior: NoduleMeasurement
    current: NoduleMeasurement

    @property
    def days(self) -> float:
        return self.current.day - self.prior.day

    @property
    def is_volumetric(self) -> bool:
        """Both volumes were measured. Otherwise `volume_ratio` is the cube of the diameters' ratio."""
        return bool(self.prior.volume_mm3 and self.current.volume_mm3)

    @property
    def is_subsolid(self) -> bool:
        return self.prior.density != "solid" or self.current.density != "solid"

    @property
    def is_correction_one_sided(self) -> bool:
        """The reader has corrected a length on only one of the scans."""
        stated_diameter_gain_mm = round_length(self.current.mean_diameter_mm - self.prior.mean_diameter_mm)
        stated_solid_gain_mm = round_length(self.current.solid_diameter_mm - self.prior.solid_diameter_mm)
        is_part_solid = "part-solid" in (self.prior.density, self.current.density)
        is_solid_one_sided = is_part_solid and stated_solid_gain_mm != self._measured_solid_gain_mm
        return stated_diameter_gain_mm != self.diameter_gain_mm or is_solid_one_sided

    @property
    def are_both_diameters_corrected(self) -> bool:
        return self.prior.segmented_diameter_mm is not None and self.current.segmented_diameter_mm is not None

    @property
    def diameters_mm(self) -> tuple[float, float]:
        """The prior and the current mean diameter, by one method."""
        if self.are_both_diameters_corrected:
            return self.prior.mean_diameter_mm, self.current.mean_diameter_mm
        return (
            self.prior.segmented_diameter_mm or self.prior.mean_diameter_mm,
            self.current.segmented_diameter_mm or self.current.mean_diameter_mm,
        )

    @property
    def diameter_gain_mm(self) -> float:
        prior_mm, current_mm = self.diameters_mm
        return round_length(current_mm - prior_mm)

    @property
    def size_gain_mm(self) -> float:
        """The larger of `diameter_gain_mm` and the gain in diameter of a sphere of the nodule's volume."""
        if not self.is_volumetric or self.are_both_diameters_corrected:
            return self.diameter_gain_mm
        prior_mm = compute_sphere_diameter_mm(self.prior.estimated_volume_mm3)
        current_mm = compute_sphere_diameter_mm(self.current.estimated_volume_mm3)
        return max(self.diameter_gain_mm, round_length(current_mm - prior_mm))

    @property
    def solid_gain_mm(self) -> float:
        gain_mm = self._measured_solid_gain_mm
        return min(gain_mm, self.diameter_gain_mm) if self._is_threshold_artefact else gain_mm

    @property
    def _is_threshold_artefact(self) -> bool:
        """A suggested subsolid nodule is now solid, with less mass and no clearly higher attenuation.

        In a small nodule near the threshold of a solid part, partial volume alone does this.
        """
        prior, mass_ratio = self.prior, self.mass_ratio
        is_suggested = prior.measured_density is not None and prior.segmented_solid_mm is None
        if not is_suggested or prior.density == "solid" or self.current.density != "solid" or mass_ratio is None:
            return False
        return mass_ratio < 1 and mass_ratio / self.volume_ratio < _MIN_CONSOLIDATION_RATIO

    @property
    def _measured_solid_gain_mm(self) -> float:
        prior_mm, current_mm = self.prior.segmented_solid_mm, self.current.segmented_solid_mm
        if prior_mm is not None and current_mm is not None:
            prior_mm = current_mm = None
        prior_mm = self.prior.solid_diameter_mm if prior_mm is None else prior_mm
        current_mm = self.current.solid_diameter_mm if current_mm is None else current_mm
        return round_length(current_mm - prior_mm)

    @property
    def has_new_solid_part(self) -> bool:
        """Ground glass has gained a solid part, or a subsolid nodule has turned solid."""
        prior, current = self.prior, self.current
        if prior.density == "solid" or current.density == "ground-glass":
            return False
        is_current_stated = current.measured_density is None
        if current.density == "part-solid":
            had_no_solid_part = prior.density == "ground-glass" or (current.confirmed and prior.solid_diameter_mm == 0)
            if not had_no_solid_part:
                return False
            if is_current_stated and current.solid_diameter_mm > prior.solid_diameter_mm:
                return True
        elif is_current_stated and prior.measured_density is None:
            return True
        # A suggested class can differ between identical scans, so it needs the support of the measurements.
        return self.solid_gain_mm > GROWTH_DIAMETER_GAIN_MM

    @property
    def volume_ratio(self) -> float:
        if self.is_volumetric:
            return self.current.estimated_volume_mm3 / self.prior.estimated_volume_mm3
        prior_mm, current_mm = self.diameters_mm
        return (max(current_mm, 0.1) / max(prior_mm, 0.1)) ** 3

    @property
    def mass_ratio(self) -> float | None:
        return self.current.mass_mg / self.prior.mass_mg if self.prior.mass_mg and self.current.mass_mg else None

    @property
    def volume_error_limits(self) -> tuple[float, float]:
        """The lowest and highest `volume_ratio` that measurement error explains at this size and density."""
        if self.is_subsolid:
            return _SUBSOLID_VOLUME_LIMITS
        return _SMALL_SOLID_VOLUME_LIMITS if self.diameters_mm[0] < _SMALL_SOLID_MM else _SOLID_VOLUME_LIMITS

    @property
    def volume_error_ratio(self) -> float:
        return self.volume_error_limits[1]

    @property
    def has_volume_grown(self) -> bool:
        return self.volume_ratio > self.volume_error_ratio

    @property
    def has_mass_grown(self) -> bool:
        """Only for a subsolid nodule, which can gain mass at a constant volume."""
        return self.is_subsolid and (self.mass_ratio or 1) >= _SUBSOLID_MASS_LIMITS[1]

    @property
    def is_growth(self) -> bool:
        """Volume, mass, solid part or the reader's calipers show an increase beyond measurement error."""
        has_diameter_grown = self.are_both_diameters_corrected and self.diameter_gain_mm > GROWTH_DIAMETER_GAIN_MM
        has_solid_part_grown = self.has_new_solid_part or (
            self.current.density == "part-solid" and self.solid_gain_mm > GROWTH_DIAMETER_GAIN_MM
        )
        return self.has_volume_grown or self.has_mass_grown or has_diameter_grown or has_solid_part_grown

    @property
    def is_shrinkage(self) -> bool:
        has_mass_fallen = self.is_subsolid and (self.mass_ratio or 1) < _SUBSOLID_MASS_LIMITS[0]
        return not self.is_growth and (self.volume_ratio < self.volume_error_limits[0] or has_mass_fallen)

    @property
    def within_error(self) -> bool:
        return not self.is_growth and not self.is_shrinkage

    @property
    def doubling_time_days(self) -> float:
        """Of the volume. Negative for a nodule that shrank."""
        return compute_doubling_time_days(self.volume_ratio, self.days)

    @property
    def mass_doubling_time_days(self) -> float:
        return compute_doubling_time_days(self.mass_ratio or 1, self.days)

    @property
    def doubling_time_range(self) -> tuple[float, float]:
        """The shortest and longest doubling time within measurement error; infinite where that allows no growth."""
        lowest_ratio, highest_ratio = self.volume_error_limits
        return (
            compute_doubling_time_days(max(self.volume_ratio / lowest_ratio, 1), self.days),
            compute_doubling_time_days(max(self.volume_ratio / highest_ratio, 1), self.days),
        )


def compute_change(prior: NoduleMeasurement, current: NoduleMeasurement) -> Change:
    """Compare a nodule on two scans.

    Raises:
        InputError: the nodule is absent from either scan, or `prior` is not the earlier one.
    """
    if not (prior.is_present and current.is_present and prior.day < current.day):
        raise InputError(
            f"The nodule must be present on both scans, with prior.day ({prior.day:g}) before "
            f"current.day ({current.day:g})."
        )
    return Change(prior, current)


def list_changes(history: Sequence[NoduleMeasurement]) -> list[Change]:
    """Compare the last measurement with each prior since the nodule was last absent, the latest prior first."""
    changes = []
    for prior in reversed(history[:-1]):
        if not prior.is_present:
            break
        changes.append(Change(prior, history[-1]))
    return changes


def find_fastest_growth(history: Sequence[NoduleMeasurement]) -> Change | None:
    """Return the change with the shortest doubling time among those whose volume grew beyond measurement error."""
    changes = [change for change in list_changes(history) if change.has_volume_grown]
    return min(changes, key=lambda change: change.doubling_time_days, default=None)


def get_days_since_appearance(history: Sequence[NoduleMeasurement]) -> float | None:
    """Return the days since the first scan that showed a new nodule; None if no prior is known to lack it."""
    changes = list_changes(history)
    if len(changes) == len(history) - 1:
        return None
    return changes[-1].days if changes else 0.0
