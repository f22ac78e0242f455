"""What pyproject.toml cannot say: two package roots, and a kernel that is compiled where it can be."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_namespace_packages, setup

DIRECTIVES = {"cdivision": True, "binding": False}

kernel = [
    Extension(".".join(path.with_suffix("").parts), [str(path)], extra_compile_args=["-O3", "-g0"])
    for path in sorted(Path("speculapro/features/kernel").glob("[a-z]*.py"))
]
extensions = cythonize(kernel, build_dir="build/cython", compiler_directives=DIRECTIVES)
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
