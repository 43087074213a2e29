"""After a failure against Caffe's own blobs: whether another reading of the files passes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from caffe2onnx.caffe.dialects import Dialect, Question, questions_raised
from caffe2onnx.caffe.net import Net, Note
from caffe2onnx.conversion.plan import Plan, dialects_in_effect, plan_conversion
from caffe2onnx.errors import Error
from caffe2onnx.validation.array_files import NamedArrays
from caffe2onnx.validation.compare import RTOL
from caffe2onnx.validation.fresh_models import in_plain_form
from caffe2onnx.validation.report import Report
from caffe2onnx.validation.samples import Samples
from caffe2onnx.validation.validator import Validator


@dataclass(frozen=True)
class _Attempt:
    changes: tuple[Dialect, ...]
    plan: Plan
    report: Report

    @property
    def layers_before_failure(self) -> int:
        blob = self.report.culprit.blob if self.report.culprit else None
        return next((at for at, layer in enumerate(self.plan.net.layers) if blob in layer.tops), 0)


def with_other_answers(plan: Plan, questions: Sequence[Question]) -> Iterator[tuple[Dialect, Plan]]:
    """The plan under each answer that is not in effect, if the net can be converted under it."""
    in_effect = dialects_in_effect(plan.net)
    for question in questions:
        rivals = {answer.name for answer in question.answers}
        kept = [name for name in plan.options.dialects if name not in rivals]
        for answer in question.answers:
            if answer in in_effect:
                continue
            try:
                other = plan_conversion(
                    plan.prototxt, plan.caffemodel, replace(plan.options, dialects=[*kept, answer.name])
                )
            except Error:
                continue
            yield answer, other


def questions_before(net: Net, blobs: Sequence[str]) -> list[Question]:
    """Those on which these blobs depend."""
    return questions_raised(replace(net, layers=net.needed_for(blobs)))


def with_passing_dialects(report: Report, samples: Samples, used: Validator, fresh: Validator) -> Report:
    """The conversions that it tries are in float32, and run on the first input that failed."""
    sample = samples[report.inputs.index(report.failed_inputs[0]) if report.failed_inputs else 0]
    if not (used.saved_for and report.culprit and questions_before(sample.plan.net, [report.culprit.blob])):
        return report
    saved, plan = used.saved_for(sample), replace(sample.plan, options=in_plain_form(sample.plan.options))
    validator = replace(fresh, saved_for=lambda _: saved, given=replace(used.given, min_agreement=None))

    def validate(other: Plan) -> Report:
        return validator.report(Samples(other, [NamedArrays(sample.name, sample.inputs)]))

    is_plain_already = used.is_fresh and report.rtol == (used.given.rtol or RTOL) and report.min_agreement is None
    unchanged = report if is_plain_already else validate(plan)
    if unchanged.passed:
        return replace(report, notes=[*report.notes, Note("a fresh conversion in float32 passes, with these dialects")])
    choices = _passing_dialects(plan, unchanged, validate)
    names = [[dialect.name for dialect in choice] for choice in choices]
    return replace(report, passing_dialects=names, notes=[*report.notes, _note_on(choices, plan)])


def _passing_dialects(plan: Plan, failure: Report, validate: Callable[[Plan], Report]) -> list[tuple[Dialect, ...]]:
    """Where no one dialect is enough, it keeps the one that takes the comparison furthest, and goes on from there."""
    best = _Attempt((), plan, failure)
    while best.report.culprit:
        attempts = list(_attempts(best, best.report.culprit.blob, validate))
        if passing := [attempt.changes for attempt in attempts if attempt.report.passed]:
            return passing
        further = [x for x in attempts if x.layers_before_failure > best.layers_before_failure]
        if not further:
            break
        best = max(further, key=lambda attempt: attempt.layers_before_failure)
    return []


def _note_on(choices: Sequence[Sequence[Dialect]], plan: Plan) -> Note:
    if not choices:
        return Note("no other dialect passes either")
    flags = [" ".join(f"--dialect {dialect.name}" for dialect in choice) for choice in choices]
    meanings = "; ".join(dialect.meaning for dialect in choices[0])
    others = f". So it does with {' or '.join(flags[1:])}" if flags[1:] else ""
    questions = [x for x in questions_raised(plan.net) if any(answer in choices[0] for answer in x.answers)]
    dropped = [answer.name for x in questions for answer in x.answers if answer.name in plan.options.dialects]
    instead = f" in place of {', '.join(dropped)}" if dropped else ""
    return Note(f"a conversion passes with {flags[0]}{instead}: {meanings}{others}", is_warning=True)


def _attempts(last: _Attempt, failed_blob: str, validate: Callable[[Plan], Report]) -> Iterator[_Attempt]:
    questions = questions_before(last.plan.net, [failed_blob])
    unchanged = [question for question in questions if not any(answer in last.changes for answer in question.answers)]
    for answer, plan in with_other_answers(last.plan, unchanged):
        try:
            report = validate(plan)
        except Error:
            continue
        yield _Attempt((*last.changes, answer), plan, report)
