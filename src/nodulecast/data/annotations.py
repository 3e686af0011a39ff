"""What the reader has stated about a patient and about a nodule. None is "not stated".

The field names are the names of `--fact`, and keys of saved scenes and of result.json.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, get_args

from nodulecast.data.location import LOBES, Lobe
from nodulecast.data.scales import DENSITIES, Density
from nodulecast.errors import InputError, require_number


@dataclass(frozen=True)
class PatientFacts:
    """The guidelines' inputs that are about the patient.

    Attributes:
        high_risk: in the sense of Fleischner 2017.
        excluded: known cancer or immunosuppression.
    """

    age: int | None = None
    female: bool | None = None
    family_history: bool | None = None
    emphysema: bool | None = None
    nodule_count: int | None = None
    high_risk: bool | None = None
    excluded: bool | None = None


@dataclass(frozen=True, kw_only=True)
class ReaderFindings:
    """The flags that only a reader sets, for one nodule on one scan.

    Attributes:
        confirmed: the reader has checked the suggested density, solid part, spiculation and lobe. Given to
            `PatientStudy.with_annotations`, it also accepts the nodule's detection and matches.
        benign: a benign pattern of calcification, or fat.
        proven_benign: benign by diagnostic work-up.
        juxtapleural: a typical juxtapleural or perifissural nodule.
        suspicious: further suspicious features (Lung-RADS 4X).
        airway_or_cyst: an airway nodule or a cyst.
    """

    confirmed: bool = False
    benign: bool = False
    proven_benign: bool = False
    juxtapleural: bool = False
    suspicious: bool = False
    airway_or_cyst: bool = False


@dataclass(frozen=True)
class NoduleAnnotations(ReaderFindings):
    """The reader's corrections and findings for one nodule on one scan."""

    long_axis_mm: float | None = None
    short_axis_mm: float | None = None
    solid_mm: float | None = None
    density: Density | None = None
    spiculated: bool | None = None
    upper_lobe: bool | None = None
    lobe: Lobe | None = None


_CHOICES = {"density": DENSITIES, "lobe": LOBES}
_UPPER_BOUNDS = {"nodule_count": 1000}
_DEFAULT_UPPER_BOUND = 130


def get_fact_types(facts_class: type[PatientFacts] | type[NoduleAnnotations]) -> dict[str, type]:
    """Return bool, int, float or str for each field."""
    types = {field.name: (field.type, *get_args(field.type)) for field in fields(facts_class)}
    return {
        name: next((kind for kind in (bool, int, float) if kind in options), str) for name, options in types.items()
    }


def replace_facts[Facts: (PatientFacts, NoduleAnnotations)](facts: Facts, values: Mapping[str, Any]) -> Facts:
    """Return `facts` with `values` set.

    Raises:
        InputError: a name is not a field, or a value is not valid for its field.
    """
    types = get_fact_types(type(facts))
    for name, value in values.items():
        if name not in types:
            raise InputError(f"'{name}' is not a fact; use one of {', '.join(types)}.")
        if value is None:
            continue
        if types[name] is bool and value not in (True, False):
            raise InputError(f"{name} is {value!r}; give True or False.")
        if types[name] is str and value not in _CHOICES[name]:
            raise InputError(f"{name} is {value!r}; use one of {', '.join(_CHOICES[name])}.")
        if types[name] in (int, float) and (name, value) != ("solid_mm", 0):
            require_number(name, value, above=0, below=_UPPER_BOUNDS.get(name, _DEFAULT_UPPER_BOUND))
    return replace(facts, **values)
