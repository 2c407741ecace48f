"""pip's build backend. It needs only make, so that a machine with no package index can install from a checkout."""

from __future__ import annotations

import base64
import hashlib
import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
import zipfile
from pathlib import Path

TOP = Path(__file__).resolve().parent.parent
VERSION = re.findall(r'CF_VERSION "(.*)"', (TOP / "libchangefile/include/changefile/common.h").read_text())[0]
TAG = "py3-none-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
METADATA = f"""Metadata-Version: 2.1
Name: changefile
Version: {VERSION}
Summary: Reads PostgreSQL change files, as Python objects, Arrow and Parquet
Requires-Python: >=3.10
Provides-Extra: parquet
Requires-Dist: pyarrow>=18; extra == "parquet"
"""
WHEEL = f"Wheel-Version: 1.0\nGenerator: changefile\nRoot-Is-Purelib: false\nTag: {TAG}\n"


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f"{name},sha256={digest},{len(content)}\n"


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    with tempfile.TemporaryDirectory() as staged:
        make = ["make", "-s", f"-j{os.cpu_count()}", "-C", str(TOP), "install-python-bundle", f"PYTHON_DIR={staged}"]
        if not shutil.which("make") or subprocess.run(make).returncode:
            raise SystemExit(
                f"Could not build libchangefile. On Debian, first run: {TOP}/scripts/install-packages build"
            )
        files = {f"changefile/{path.name}": path.read_bytes() for path in sorted(Path(staged).glob("changefile/*"))}
    about = f"changefile-{VERSION}.dist-info"
    files |= {f"{about}/METADATA": METADATA.encode(), f"{about}/WHEEL": WHEEL.encode()}
    files[f"{about}/RECORD"] = ("".join(record_line(*file) for file in files.items()) + f"{about}/RECORD,,\n").encode()
    name = f"changefile-{VERSION}-{TAG}.whl"
    with zipfile.ZipFile(Path(wheel_directory, name), "w", zipfile.ZIP_DEFLATED) as wheel:
        for file in files.items():
            wheel.writestr(*file)
    return name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    subprocess.run(["make", "-s", "-C", str(TOP), "dist", f"BUILD={Path(sdist_directory).resolve()}"], check=True)
    return f"pgrepack_fmt-{VERSION}.tar.gz"
