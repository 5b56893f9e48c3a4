"""One self-contained HTML page for a run or a study."""

from pathlib import Path

from taylorpg.errors import RunError, SettingError
from taylorpg.plotting import house_style
from taylorpg.report.run import report_run
from taylorpg.report.study import report_study
from taylorpg.storage.run import RunFolder
from taylorpg.storage.study import StudyFolder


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
