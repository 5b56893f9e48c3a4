"""One self-contained HTML page for a run or a study."""

from pathlib import Path

from taylorpg.errors import RunError, SettingError
from taylorpg.runs.folder import RunFolder
from taylorpg.study.figures import house_style
from taylorpg.study.folder import StudyFolder
from taylorpg.study.report.run import report_run
from taylorpg.study.report.study import report_study


def write_report(path: Path, baseline: str | None = None) -> Path:
    """Write report.html and plots/ into `path`, from whatever it holds so far."""
    with house_style():
        if StudyFolder(path).plan_file.is_file():
            return report_study(StudyFolder(path), baseline)
        if not RunFolder(path).settings_file.is_file():
            raise RunError(f"{path} holds no run or study. Give the folder that train or study wrote.")
        if baseline is not None:
            raise SettingError(f"{path} is one run, so it has no baseline. Drop --baseline.")
        return report_run(RunFolder(path))
