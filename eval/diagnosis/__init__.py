"""What holds a run back, and what to try next. Each check is a rule of thumb over stored files."""

from plangrad.eval.diagnosis import groups, results, reward, steps, training
from plangrad.eval.diagnosis.evidence import Evidence
from plangrad.eval.diagnosis.finding import Finding
from plangrad.eval.runs import Run

__all__ = ["Finding", "diagnose"]

CHECKS = (
    groups.no_success,
    groups.no_spread,
    steps.tool_errors,
    steps.unparsable_replies,
    steps.cut_off,
    steps.unscored,
    reward.idle_terms,
    reward.audit_warnings,
    training.dropped_steps,
    training.early_stop,
    training.poor_critic,
    results.fallen_families,
    results.unclear_gain,
    results.unclear_estimate,
)


def diagnose(run: Run) -> list[Finding]:
    """The weightiest first. A healthy run has none."""
    evidence = Evidence(run)
    findings = [finding for check in CHECKS for finding in check(evidence)]
    return sorted(findings, key=lambda finding: -finding.weight)
