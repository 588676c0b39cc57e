from pathlib import Path

from tests.conftest import ROOT
from tests.test_install import installed  # noqa: F401


def test_the_wheel_holds_every_script_and_style_sheet(installed):  # noqa: F811
    def assets(folder):
        return {path.relative_to(folder) for path in folder.glob("evalkit/**/*") if path.suffix in {".js", ".css"}}

    assert assets(Path(installed["PYTHONPATH"])) == assets(ROOT) != set()
