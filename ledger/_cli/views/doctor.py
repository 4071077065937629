"""What `hook doctor` found, as text and as JSON."""

from dataclasses import dataclass

from ledger._cli.terminal import plain
from ledger.adapters._hooks.doctor import Check, Report, Status


@dataclass(frozen=True)
class HookFinding:
    vendor: str
    settings: str | None
    """The file that it is about. Null stands for the agent's settings as a whole."""
    check: Check
    status: Status
    message: str
    mend: str | None
    """The shell command that mends it, or opens what must be changed by hand."""


@dataclass(frozen=True)
class Diagnosis:
    ok: bool
    findings: list[HookFinding]


def diagnosis(reports: list[Report]) -> Diagnosis:
    findings = [
        HookFinding(report.vendor, str(report.settings) if report.settings else None, *finding)
        for report in reports
        for finding in report.findings
    ]
    return Diagnosis(all(finding.status != "problem" for finding in findings), findings)


def print_reports(reports: list[Report]) -> None:
    problems = 0
    for report in reports:
        print(plain(f"{report.vendor}: {report.settings}" if report.settings else report.vendor))
        for finding in report.findings:
            problems += finding.status == "problem"
            print(plain(f"  {finding.status:<8} {finding.message}"))
            if finding.mend:
                print(plain(f"  {'':<8} $ {finding.mend}"))
    print(f"{problems or 'No'} problem{'s' * (problems != 1)}.")
