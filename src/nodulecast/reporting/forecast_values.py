"""A forecast's numbers, as result.json holds them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict
from math import isfinite
from typing import TYPE_CHECKING, Any

import numpy as np

from nodulecast.models.growth.scenarios import Scenario
from nodulecast.reporting.formatting import to_days

if TYPE_CHECKING:
    from nodulecast.assessment.forecast_evaluation import ForecastEvaluation
    from nodulecast.models.forecast import Forecast

_DAYS = [to_days(month) for month in (3, 6, 12, 24)]
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


def to_json_number(value: float | None) -> float | None:
    return value if value is not None and isfinite(value) else None


def collect_growth_values(forecast: Forecast, evaluations: Sequence[ForecastEvaluation]) -> dict[str, Any]:
    """Collect the fields `growth` and `later`. A probability that the data does not support is None."""
    outlook = forecast.outlook

    def tabulate_probability(
        compute_probability: Callable[[float], float], days: Sequence[int]
    ) -> dict[int, float | None]:
        return {day: compute_probability(day) if forecast.has_probabilities else None for day in days}

    volumes_mm3 = np.array([outlook.compute_volumes(np.array(_DAYS), level, measured=True) for level in _QUANTILES])
    quantiles = [dict(zip(_QUANTILES, row, strict=True)) for row in volumes_mm3.T.tolist()]
    growth = {
        "density": forecast.density,
        "warning": forecast.warning,
        "opening_scenario": forecast.opening_scenario.name,
        "represented_in_follow_up_data": forecast.has_probabilities,
        "pictures_learned_from_simulation": forecast.is_simulated,
        "volume_quantile": dict(zip(_DAYS, quantiles, strict=True)),
        "extrapolated": {day: outlook.is_extrapolated(day) or not forecast.has_probabilities for day in _DAYS},
        "volume_growth_probability": tabulate_probability(outlook.volume_growth_probability, _DAYS),
        "diameter_growth_probability": tabulate_probability(outlook.diameter_growth_probability, _DAYS),
        "progression_probability": tabulate_probability(outlook.progression_probability, _DAYS[2:]),
        "scenarios": {name: _collect_scenario(forecast, scenario) for name, scenario in forecast.scenarios.items()},
    }
    later = [asdict(evaluation) | {"inside_range": evaluation.inside_range} for evaluation in evaluations]
    return {"growth": growth, "later": later}


def _collect_scenario(forecast: Forecast, scenario: Scenario) -> dict[str, Any]:
    volumes_mm3 = forecast.compute_volumes(scenario, np.array(_DAYS)).tolist()
    return {
        "title": scenario.title,
        "doubling_time_days": to_json_number(forecast.compute_doubling_time_days(scenario)),
        "last_drawable_day": forecast.get_last_day(scenario),
        "volume_mm3": dict(zip(_DAYS, volumes_mm3, strict=True)),
    }
