"""What the DICOM files behind a node add to it. Slicer's importers drop these values."""

from nodulecast.data.scan import Scan, ScanMetadata
from nodulecast.io.dicom_metadata import read_image_numbers, read_scan_metadata
from nodulecast.io.scans import compute_scan_id
from nodulecast.mrml.record_types import ScanRecord
from nodulecast.mrml.snapshot import VolumeSnapshot


def read_metadata(snapshot: VolumeSnapshot, record: ScanRecord) -> ScanMetadata:
    """Read the header; where the files are not available, take the copy in `record`."""
    if record.metadata and not snapshot.dicom_files:
        return record.metadata
    return read_scan_metadata(snapshot.dicom_files, float(snapshot.ct.to_canonical().spacing[0]))


def build_scan(snapshot: VolumeSnapshot, record: ScanRecord) -> Scan:
    """Build the `Scan` that `read_scan` would give for the same series. It reads every file's header once."""
    metadata, ct, image_numbers = read_metadata(snapshot, record), snapshot.ct, record.image_numbers
    if len(image_numbers) != ct.shape[0]:
        image_numbers = read_image_numbers(snapshot.dicom_files, ct) if snapshot.dicom_files else ()
    return Scan(metadata.series_uid or compute_scan_id(ct), ct, metadata, snapshot.dicom_files, image_numbers)
