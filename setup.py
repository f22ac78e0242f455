"""What pyproject.toml cannot say: two package roots, and kernels that are compiled where they can be."""

import runpy
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_namespace_packages, setup

DIRECTIVES = {"cdivision": True, "binding": False}
LAYOUT = Path("speculapro/features/kernel/layout.py")
OFFSETS = {name: value for name, value in runpy.run_path(str(LAYOUT)).items() if name.isupper()}

kernel = [
    Extension(".".join(path.with_suffix("").parts), [str(path)], extra_compile_args=["-O3", "-g0"])
    for path in sorted(Path("speculapro").glob("*/kernel/[a-z]*.py"))
    if path != LAYOUT
]
# Forced, because Cython does not notice a change to the offsets.
extensions = cythonize(
    kernel, build_dir="build/cython", compiler_directives=DIRECTIVES, compile_time_env=OFFSETS, force=True
)
for extension in extensions:
    extension.optional = True  # without a C compiler the same files run as plain Python

setup(
    packages=[
        *find_namespace_packages(include=["speculapro", "speculapro.*"], exclude=["*__pycache__"]),
        "speculapro_supervisor",
    ],
    package_dir={"speculapro": "speculapro", "speculapro_supervisor": "supervisor/speculapro_supervisor"},
    ext_modules=extensions,
    options={"build_ext": {"parallel": 4}},
)
