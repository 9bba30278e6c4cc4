"""The optional libraries, and what to say when one is missing."""

import ctypes
import importlib
import os
import subprocess
import sys

from crushform_gpu._errors import CrushformError, InputError

_OPENGL_PROBE = """
import vtkmodules.vtkRenderingOpenGL2
from vtkmodules.vtkRenderingCore import vtkRenderWindow
window = vtkRenderWindow()
window.SetOffScreenRendering(1)
window.Render()
raise SystemExit(not window.SupportsOpenGL())
"""


def require(extra: str, *modules: str) -> None:
    for module in modules:
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise InputError(
                f"`crushform {extra}` needs {module}, which cannot be imported ({error}). "
                f'Install the extra in your clone of crushform-gpu: pip install ".[{extra}]"'
            ) from None


def require_opengl() -> None:
    """Without OpenGL VTK ends the process, so unless its last resort is here a process of its own tries first."""
    if "VTK_DEFAULT_OPENGL_WINDOW" not in os.environ and _has_osmesa():
        return
    if subprocess.run([sys.executable, "-c", _OPENGL_PROBE], capture_output=True).returncode:
        raise CrushformError(
            "`crushform render` found no OpenGL library that works. It needs no display or GPU: install Mesa's "
            "software renderer, on Debian or Ubuntu with `apt install libosmesa6`"
        )


def _has_osmesa() -> bool:
    try:
        ctypes.CDLL("libOSMesa.so.8")
    except OSError:
        return False
    return True
