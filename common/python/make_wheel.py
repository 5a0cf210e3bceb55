"""A build backend (PEP 517) whose wheel holds what `make install` installs."""

import base64
import hashlib
import subprocess
import sysconfig
import tempfile
import zipfile
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]


def record_line(path: Path, root: Path) -> str:
    contents = path.read_bytes()
    digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).rstrip(b"=").decode()
    return f"{path.relative_to(root)},sha256={digest},{len(contents)}\n"


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    version = (TOP / "common/base/version.h").read_text().split('"')[1]
    name = f"headlight-{version}"
    tag = "py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        data, info = root / f"{name}.data", root / f"{name}.dist-info"
        places = [f"DESTDIR={root}", f"PREFIX=/{data.name}/data", "PYTHON_DIR=/"]
        subprocess.run(["make", "-C", TOP, "install", *places], check=True)
        (data / "data/bin").rename(data / "scripts")
        info.mkdir()
        (info / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: headlight\nVersion: {version}\nRequires-Python: >=3.10\n"
            "Summary: Trains small attention-only transformers, and takes them apart\n"
        )
        (info / "WHEEL").write_text(f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n")
        files = sorted(path for path in root.rglob("*") if path.is_file())
        record = "".join(record_line(path, root) for path in files) + f"{info.name}/RECORD,,\n"
        (info / "RECORD").write_text(record)
        wheel = Path(wheel_directory) / f"{name}-{tag}.whl"
        with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
            for path in [*files, info / "RECORD"]:
                archive.write(path, path.relative_to(root))
    return wheel.name
