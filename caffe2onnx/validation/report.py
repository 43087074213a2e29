"""What a validation found."""

from dataclasses import dataclass
from typing import Any

from caffe2onnx.caffe.dialects import Dialect
from caffe2onnx.caffe.net import Layer, Note
from caffe2onnx.validation.compare import Comparison


@dataclass(frozen=True)
class Check:
    blob: str
    layer: Layer
    """The layer that answers for the blob: of several that were folded into one node, the first."""
    comparison: Comparison | None
    """None where there was nothing to compare with."""
    is_output: bool = False
    """Whether this is an output of the untouched model, rather than a blob of a copy that exposes them."""

    @property
    def status(self) -> str:
        return "unchecked" if self.comparison is None else "passed" if self.comparison.passed else "failed"

    def to_dict(self) -> dict[str, Any]:
        found = self.comparison
        return {
            "layer": self.layer.name,
            "type": self.layer.type,
            "blob": self.blob,
            "output": self.is_output,
            "status": self.status,
            "error": found and found.error,
            "rtol_needed": found and found.rtol_needed,
            "summary": found and found.summary,
        }


@dataclass(frozen=True)
class Report:
    checks: list[Check]
    culprit: Check | None
    """Where the model starts to diverge."""
    reference: str
    rtol: float
    atol: float | None
    dialects: list[Dialect]
    notes: list[Note]

    @property
    def passed(self) -> bool:
        return self.culprit is None

    @property
    def first_mismatch(self) -> str | None:
        return self.culprit.layer.name if self.culprit else None

    @property
    def summary(self) -> str:
        if self.culprit and self.culprit.comparison:
            return f"first diverges from {self.reference} at {self.culprit.layer}: {self.culprit.comparison.summary}"
        passed = [check for check in self.checks if check.status == "passed"]
        blobs, outputs = len({check.blob for check in passed}), sum(check.is_output for check in passed)
        counts = f"{blobs} blob{'s' * (blobs != 1)}, including {outputs} final output{'s' * (outputs != 1)}"
        return f"agrees with {self.reference} on {counts}"

    def to_dict(self) -> dict[str, Any]:
        """What --json prints."""
        return {
            "passed": self.passed,
            "first_mismatch": self.first_mismatch,
            "summary": self.summary,
            "rtol": self.rtol,
            "atol": self.atol,
            "dialects": [dialect.name for dialect in self.dialects],
            "notes": [note.text for note in self.notes if not note.is_warning],
            "warnings": [note.text for note in self.notes if note.is_warning],
            "blobs": [check.to_dict() for check in self.checks],
        }
