"""scripts/setup, with stand-ins for the programs that it calls."""

import shutil
import subprocess
from pathlib import Path

from conftest import ROOT

# Makes the prefix, and keeps its arguments there.
CONDA = '#!/bin/sh\n[ "$1" = --version ] || { mkdir -p "$4" && echo "$@" >"$4/arguments"; }\n'


def run_setup(root: Path, programs: dict[str, str]) -> int:
    for folder in ("scripts", "bin"):
        (root / folder).mkdir(exist_ok=True)
    for name in ("setup", "lint-environment.yml"):
        shutil.copy(ROOT / "scripts" / name, root / "scripts")
    for name in ("bash", "cat", "chmod", "dirname", "mkdir", "mv", "rm", "sed", "uname"):
        if not (root / "bin" / name).exists():
            (root / "bin" / name).symlink_to(str(shutil.which(name)))
    for name, script in programs.items():
        (root / "bin" / name).write_text(script)
        (root / "bin" / name).chmod(0o755)
    return subprocess.run([root / "scripts/setup", "lint"], env={"PATH": str(root / "bin")}, check=False).returncode


def curl_that_writes(text: str, status: int) -> str:
    return f"""#!/bin/sh
while [ "$1" != -o ]; do shift; done
mkdir -p "$(dirname "$2")"
cat >"$2" <<'END'
{text}END
exit {status}
"""


def test_a_download_that_was_cut_off_is_fetched_again(tmp_path: Path) -> None:
    assert run_setup(tmp_path, {"curl": curl_that_writes("half\n", 18)}) != 0
    assert not (tmp_path / ".env/bin/micromamba").exists()
    assert run_setup(tmp_path, {"curl": curl_that_writes(CONDA, 0)}) == 0


def test_an_installed_conda_asks_conda_forge_alone(tmp_path: Path) -> None:
    assert run_setup(tmp_path, {"conda": CONDA}) == 0
    assert "--override-channels -c conda-forge clang" in (tmp_path / ".env/lint/arguments").read_text()
